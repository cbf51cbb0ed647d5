"""Labelled points as LAS and LAZ, read back with laspy."""

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from spheroid.core.errors import InputError
from spheroid.core.io.clouds import las_writing, read_cloud
from spheroid.core.io.exports import write_points
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(0, 50, (100, 3)) + np.array([5e5, 5.4e6, 300])


def labelled(count):
    labels = np.arange(count) % 3 - 1
    return Segmentation((), labels, 0, np.full(count, 0.75), labels / 8)


def survey(path, point_format):
    """Write a file in which every field is filled, one of them another program's `label`."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.01, 0.002, 0.0005], [5e5, 5.4e6, 0]
    header.add_crs(pyproj.CRS("EPSG:25832"))
    header.add_extra_dim(laspy.ExtraBytesParams("label", "u2"))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(100, header=header))
    for name in "intensity", "red", "green", "blue", "gps_time", "point_source_id", "label":
        data[name] = RNG.integers(0, 60_000, 100)
    data.classification, data.return_number = RNG.integers(0, 8, (2, 100))
    data.x, data.y, data.z = POINTS.T
    if point_format > 5:
        data.evlrs = VLRList([laspy.VLR("Surveyor", 7, record_data=b"notes")])
    data.write(path)
    return laspy.read(path)


@pytest.mark.parametrize(("source", "point_format", "target"), [("a.las", 3, "b.laz"), ("a.laz", 7, "b.LAS")])
def test_a_las_source_keeps_its_system_scales_and_attributes(
    tmp_path, monkeypatch, source, point_format, target
):
    monkeypatch.setattr(las_writing, "BATCH", 30)
    before, cloud, kept = (
        survey(tmp_path / source, point_format),
        read_cloud(tmp_path / source),
        POINTS[:, 2] < 330,
    )
    found = labelled(kept.sum())
    write_points(tmp_path / target, cloud.points[kept], found, numbers=[4, 9], source=cloud, kept=kept)
    after = laspy.read(tmp_path / target)
    assert after.header.parse_crs().to_epsg() == 25832 and after.header.version == before.header.version
    assert after.header.are_points_compressed == target.endswith("z")
    assert [each.record_data for each in after.evlrs or ()] == [b"notes"] * (point_format > 5)
    for name in ("x", "y", "z", *before.point_format.dimension_names):
        np.testing.assert_array_equal(after[name], np.asarray(before[name])[kept])
    np.testing.assert_array_equal(after["spheroid_label"], found.labels)
    np.testing.assert_array_equal(after["number"], np.array([0, 4, 9])[found.labels + 1])
    np.testing.assert_array_equal(after["distance"], found.distance)

    again = read_cloud(tmp_path / target)
    write_points(tmp_path / "c.las", again.points, found, source=again)
    last = laspy.read(tmp_path / "c.las")
    assert last.point_format == after.point_format and (last["number"] == found.labels + 1).all()


def test_another_source_keeps_colours_and_intensity_but_no_missing_points(tmp_path):
    points, colours = POINTS.copy(), RNG.integers(0, 256, (100, 3)).astype(np.uint8)
    points[0] = np.nan
    cloud = Cloud(points, (), colours, np.linspace(-1, 1, 100, dtype=np.float32))
    write_points(tmp_path / "a.laz", points, labelled(100), source=cloud)
    back = read_cloud(tmp_path / "a.laz")
    np.testing.assert_allclose(back.points, points[1:], rtol=0, atol=1e-7)
    np.testing.assert_allclose(back.intensity, np.linspace(0, 65535, 99), atol=0.51)
    assert (back.colours == colours[1:]).all()
    assert (laspy.read(tmp_path / "a.laz")["label"] == labelled(100).labels[1:]).all()


def test_what_would_be_written_wrongly_is_refused(tmp_path):
    survey(tmp_path / "a.las", 3)
    cloud = read_cloud(tmp_path / "a.las")
    moved = laspy.read(tmp_path / "a.las")
    moved.X += 1
    moved.write(tmp_path / "a.las")
    with pytest.raises(InputError, match=r"a\.las: has changed"):
        write_points(tmp_path / "b.las", cloud.points, labelled(100), source=cloud)
    with pytest.raises(InputError, match="so far off"):
        write_points(tmp_path / "b.las", np.vstack([POINTS, [1e30] * 3]), labelled(101))
    assert [path.name for path in tmp_path.iterdir()] == ["a.las"]
