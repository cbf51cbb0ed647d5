import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from spheroid.core.calibration import calibrate
from spheroid.core.calibration.observability import observability
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io.logs import read_log

SIX_POSES = np.vstack([np.eye(3), -np.eye(3)])
seeds = pytest.mark.parametrize("seed", [101, 102, 103])


def apart(found, truth):
    return np.linalg.norm(found.offset - truth.offset) / found.field


@seeds
def test_a_tilted_ellipsoid_gives_its_symmetric_matrix(logs, seed):
    sensor = logs.Sensor(seed)
    samples = sensor.tumble()
    found = calibrate(samples)
    assert (found.status, found.model, found.warnings) == ("ok", "full", ())
    assert apart(found, sensor) < 0.003 and found.field == pytest.approx(logs.FIELD, rel=0.003)
    np.testing.assert_array_equal(found.matrix, found.matrix.T)
    np.testing.assert_allclose(found.matrix, sensor.matrix, atol=0.004)
    assert np.linalg.det(found.matrix) == pytest.approx(1)
    assert found.spread == pytest.approx(sensor.noise, rel=0.1) and found.rejected < 10
    before = np.linalg.norm(samples, axis=1)
    assert found.spread_before == pytest.approx(before.std() / before.mean(), rel=0.01)


@pytest.mark.parametrize(("seed", "resting"), [(101, 1500), (102, 3000), (103, 60_000)])
def test_a_long_rest_leaves_the_result_of_the_tumble(logs, seed, resting):
    sensor = logs.Sensor(seed)
    tumble = sensor.tumble()
    # A desk's steel shifts the field, so that the rest is a little off the ellipsoid.
    alone, found = calibrate(tumble), calibrate(np.vstack([sensor.rest(resting) + 0.4, tumble]))
    assert found.status == "ok" and apart(found, alone) < 0.003
    np.testing.assert_allclose(found.matrix, alone.matrix, atol=0.004)
    assert found.offset_error.min() > alone.offset_error.min() / 2


@seeds
@pytest.mark.parametrize("spoil", ["near spikes", "far spikes", "weak magnet", "strong magnet"])
def test_a_spoilt_third_hardly_moves_the_offset(logs, seed, spoil):
    clean, rng = logs.Sensor(seed).tumble(), np.random.default_rng(seed)
    size = {"near spikes": 1.3, "far spikes": 50, "weak magnet": 15, "strong magnet": 300}[spoil]
    spoilt = (logs.with_spikes if "spikes" in spoil else logs.with_magnet)(clean, size, rng)
    found, touched = calibrate(spoilt), (spoilt != clean).any(axis=1)
    assert found.status == "ok" and apart(found, calibrate(clean)) < 0.005
    assert found.inlier_probability[touched].mean() < 0.4 and found.inlier_probability[~touched].mean() > 0.9
    assert any("disturbed from" in warning for warning in found.warnings) == ("magnet" in spoil)


@seeds
@pytest.mark.parametrize("spikes", [0, 0.3])
def test_level_turns_are_calibrated_in_their_plane(logs, seed, spikes):
    sensor = logs.Sensor(seed, noise=0.003)
    samples = sensor.level()
    is_spike = sensor.rng.random((len(samples), 1)) < spikes
    found = calibrate(samples + is_spike * sensor.rng.normal(0, 40, samples.shape))
    assert found.status == "planar" and "third axis is unknown" in found.verdict
    assert np.isinf(found.offset_error[2]) and found.to_dict()["std_errors"]["offset"][2] is None
    assert found.coverage < 0.4 and "upside down" in found.advice
    calibrated = found.apply(samples)
    drift = np.unwrap(np.arctan2(calibrated[:, 1], calibrated[:, 0])) - np.linspace(
        0, 4 * np.pi, len(samples)
    )
    assert np.degrees(drift.std()) < 0.5


def test_a_two_column_log_gives_a_two_by_two_matrix():
    angle, distortion = np.linspace(0, 12, 200), np.array([[1.2, 0.15], [0.15, 0.9]])
    circle = np.column_stack([np.cos(angle), np.sin(angle)]) + np.random.default_rng(0).normal(
        0, 0.003, (200, 2)
    )
    found = calibrate(200 * circle @ distortion + [-90, 40], field=200)
    assert (found.status, found.coverage, found.advice, found.warnings[1:]) == ("planar", 1, "", ())
    np.testing.assert_allclose(found.offset, [-90, 40], atol=0.3)
    np.testing.assert_allclose(found.matrix, np.linalg.inv(distortion), atol=0.003)


def test_a_single_turn_is_flagged(logs):
    assert any(
        "no more than once" in warning for warning in calibrate(logs.Sensor(101).level()[:500]).warnings
    )


@seeds
@pytest.mark.parametrize("shake", [None, 0.15])
def test_an_accelerometer_in_six_poses_gives_the_diagonal_model(logs, seed, shake):
    sensor = logs.Sensor(seed, noise=0.004, tilted=False)
    found = calibrate(sensor.poses(SIX_POSES, shake=shake), field=9.81, unit="m/s²")
    assert (found.status, found.model) == ("partial", "diagonal") and apart(
        found, sensor
    ) * found.gain < 0.002
    np.testing.assert_allclose(found.matrix, sensor.matrix * 9.81 / logs.FIELD, rtol=0.003, atol=1e-12)
    assert np.isinf(found.matrix_error[0, 1]) and "straight up" in found.advice


@seeds
def test_a_cap_gives_a_simpler_model_with_errors_that_allow_for_it(logs, seed):
    sensor = logs.Sensor(seed)
    found = calibrate(sensor.cap(50))
    assert found.status == "partial" and found.coverage < 0.3 and "-z" in found.advice
    assert (abs(found.offset - sensor.offset) < 3 * found.offset_error).all()


@seeds
def test_a_hemisphere_is_enough_and_its_gap_is_named(logs, seed):
    sensor = logs.Sensor(seed)
    found = calibrate(sensor.cap(90))
    assert found.status == "ok" and apart(found, sensor) < 0.015
    assert 0.45 < found.coverage < 0.65 and found.cells.gap[2] < -0.9 and "-z side" in found.advice


@pytest.mark.parametrize("seed", [101, 102])
@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (lambda sensor: sensor.cap(20), "turned too little.*-z"),
        (lambda sensor: sensor.poses(SIX_POSES[:3]), "turned too little|no ellipsoid"),
        (lambda sensor: sensor.walk(), "no ellipsoid"),
        (lambda sensor: sensor.rest(800), "hardly turned"),
        (lambda sensor: sensor.rest(800).round(), "hardly turned|too few"),
    ],
    ids=["narrow cap", "three poses", "walk past steel", "at rest", "flickering last bit"],
)
def test_a_log_that_fixes_nothing_is_refused_with_the_reason(logs, seed, move, reason):
    with pytest.raises(InputError, match=reason):
        calibrate(move(logs.Sensor(seed)))


@pytest.mark.parametrize(
    ("samples", "options", "reason"),
    [
        (np.ones((5, 3)), {}, "Too few samples"),
        (np.full((50, 3), np.nan), {}, "there are 0"),
        (np.ones((50, 4)), {}, "shape"),
        ([["a", "b", "c"]], {}, "array of numbers"),
        (np.ones((50, 3)), {}, "hardly turned"),
        (np.outer(np.arange(50), [1, 2, 3]), {}, "no ellipsoid"),
        (np.ones((50, 3)), {"field": -1}, "positive"),
        (np.ones((50, 3)), {"unit": "volts"}, "Unit must be"),
        (np.ones((50, 3)), {"device": "abacus"}, "no device"),
    ],
)
def test_bad_input_is_named(samples, options, reason):
    with pytest.raises(InputError, match=reason):
        calibrate(samples, **options)


def test_standard_errors_match_the_scatter_of_repeated_logs(logs):
    offsets, matrices = [], []
    for seed in range(200, 220):
        sensor = logs.Sensor(seed, noise=0.02)
        found = calibrate(sensor.tumble(600))
        offsets.append((found.offset - sensor.offset) / found.offset_error)
        matrices.append((found.matrix - sensor.matrix) / found.matrix_error)
    assert 0.7 < np.std(offsets) < 1.3 and 0.7 < np.std(matrices) < 1.3


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e4, 0), (1, 1e7)])
def test_unit_place_and_frame_do_not_matter(logs, scale, shift):
    samples, turn = logs.Sensor(104).tumble(), Rotation.random(rng=4).as_matrix()
    plain, moved = calibrate(samples), calibrate(samples @ turn.T * scale + shift)
    np.testing.assert_allclose((moved.offset - shift) / scale @ turn, plain.offset, atol=0.05)
    np.testing.assert_allclose(turn.T @ moved.matrix @ turn, plain.matrix, atol=0.001)


def test_exact_samples_give_the_exact_answer(logs):
    sensor = logs.Sensor(105, noise=0)
    found = calibrate(sensor.cap(180, 300))
    np.testing.assert_allclose(found.offset, sensor.offset, atol=1e-4)
    np.testing.assert_allclose(found.matrix, sensor.matrix, atol=1e-6)


def test_missing_rows_and_sentinels_keep_their_places(logs):
    sensor = logs.Sensor(106)
    samples = sensor.tumble()
    samples[[3, 40, 500, 900], [0, 1, 2, 0]] = np.nan, np.inf, 1e308, 1e30
    found = calibrate(samples)
    assert (found.dropped, found.samples) == (3, 1497) and apart(found, sensor) < 0.003
    assert found.inlier_probability[[3, 40, 500, 900]].max() == 0 and found.inlier_probability[4] > 0.5
    json.dumps(found.to_dict(), allow_nan=False)


def test_the_same_seed_gives_the_same_result_for_arrays_and_tensors(logs):
    samples = logs.Sensor(107).tumble(14_000)
    tensor, expected = torch.from_numpy(samples), calibrate(samples, seed=5).to_dict()
    with torch.device("meta"):  # Exposes any tensor that is made without a device.
        assert calibrate(tensor, seed=5).to_dict() == expected


def test_an_implausible_field_questions_the_unit(logs):
    samples = logs.Sensor(108).tumble()
    assert calibrate(samples, unit="µT").warnings == ()
    assert "Check that the samples are in gauss" in calibrate(samples, unit="G").warnings[0]


def test_progress_rises_and_can_cancel(logs):
    samples, shares = logs.Sensor(109).tumble(), []
    calibrate(samples, progress=lambda share, _: shares.append(share))
    assert shares == sorted(shares) and shares[-1] == 1

    def cancel(share, message):
        raise CancelledError

    with pytest.raises(CancelledError):
        calibrate(samples, progress=cancel)


def test_observability_is_that_of_the_spherical_harmonics(logs):
    directions, weights = logs.unit(np.random.default_rng(0).normal(size=(40_000, 3))), np.ones(40_000)
    # A harmonic of degree l has a squared gradient of l (l + 1) times its own square.
    assert observability(directions, weights, 4) == pytest.approx(2**-0.5, rel=0.02)
    assert observability(directions, weights, 9) == pytest.approx(6**-0.5, rel=0.02)
    assert observability(logs.unit(directions * [1, 1, 0]), weights, 4) < 1e-4


def test_options_and_exports_need_no_torch():
    code = "import sys, spheroid.cli.calibrate; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_logs_end_as_their_manifest_expects(data, logs):
    for entry in json.loads((data / "magnetometer/manifest.json").read_text()):
        log = read_log(data / "magnetometer" / entry["file"], [str(number) for number in entry["columns"]])
        try:
            found = calibrate(log)
        except InputError:
            assert "refuse" in entry["expect"], entry["file"]
            continue
        assert found.status in entry["expect"], entry["file"]
        if "published" in entry:
            assert np.linalg.norm(found.offset - entry["published"]["b"]) < 0.02 * found.field, entry["file"]
        if "plain_least_squares" in entry:
            plain = logs.robust_spread(log.samples, *logs.least_squares(log.samples))
            assert logs.robust_spread(log.samples, found.offset, found.matrix) < 1.05 * plain, entry["file"]


@pytest.mark.parametrize("seed", range(300, 308))
def test_a_magnet_that_rides_along_for_a_while_is_outvoted(logs, seed):
    sensor = logs.Sensor(seed)
    samples = sensor.cap(180, 600)
    samples[200:380] += 10 * logs.FIELD * logs.unit(sensor.rng.normal(size=3))
    assert apart(calibrate(samples), sensor) < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_spikes_close_to_a_rough_log_that_mostly_rests_do_not_move_it(logs, seed):
    sensor = logs.Sensor(seed, noise=0.03)
    samples = np.vstack([sensor.rest(6000), sensor.tumble(3000)])
    clean, spiked = calibrate(samples), calibrate(logs.with_spikes(samples, 1.2, sensor.rng))
    assert np.linalg.norm(spiked.offset - clean.offset) < 0.01 * clean.field
    assert spiked.rejected == pytest.approx(2700, rel=0.05)


@pytest.mark.parametrize("unit", [2.0**-20, 2.0**12])
def test_a_rough_log_takes_the_same_steps_in_any_unit(unit):
    samples = make_cloud(count=600, noise=0.06, outlier_share=0.3, axis_ratio=1.3).points
    steps, scaled_steps = [], []
    plain = calibrate(samples, progress=lambda _, doing: steps.append(doing))
    scaled = calibrate(samples * unit, progress=lambda _, doing: scaled_steps.append(doing))
    assert scaled_steps == steps
    np.testing.assert_allclose(scaled.offset / unit, plain.offset, atol=1e-9)


def test_a_full_fit_to_a_strong_magnets_path_does_not_replace_a_simpler_sound_one(logs, data):
    samples = read_log(data / "magnetometer" / "hobbeshunter_imu.csv", ["2", "3", "4"]).samples
    clean, rng = calibrate(samples), np.random.default_rng(0)
    for reach in 1.5, 5, 100:
        logs.with_spikes(samples, reach, rng)  # The benchmark's draws, which lead to such a path.
    for peak in 0.3, 1, 5:
        disturbed = calibrate(logs.with_magnet(samples, peak * clean.field, rng))
        assert np.linalg.norm(disturbed.offset - clean.offset) < 0.1 * clean.field
