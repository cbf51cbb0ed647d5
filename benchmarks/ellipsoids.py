"""Ellipsoid fitting: accuracy, error bars and speed, beside EMS if --peer names a checkout of it."""

import argparse
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
import types
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measuring import peak_megabytes, timed

from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit
from spheroid.core.records.shapes import Ellipsoid

Case = tuple[Floats, Ellipsoid]
Fitter = Callable[[Floats], Fit | Ellipsoid]
DATA = Path(os.environ.get("SPHEROID_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
KINDS = ((10, 0.01, False), (3, 0.01, False), (3, 0.01, True), (3, 0.05, False), (3, 0.05, True))
"""The largest axis ratio, the noise, and whether only half of the surface has points."""


def reference_cases() -> Iterator[Case]:
    """Yield the points and the true ellipsoid of each stored case."""
    clouds = np.load(DATA / "fit-cases" / "points.npz")
    for name, case in json.loads((DATA / "fit-cases" / "truth.json").read_text()).items():
        center, semi_axes, rotation = (np.array(case[key]) for key in ("center", "semi_axes", "rotation"))
        yield clouds[name], Ellipsoid(center, semi_axes, rotation.T)


def hard_cases(rounds: int, seed: int) -> Iterator[Case]:
    """Yield `rounds` generated cases of each kind and outlier share, at random scales and far offsets."""
    rng = np.random.default_rng(seed)
    for index, (ratio, noise, half), share in itertools.product(
        range(rounds), KINDS, (0, 0.3, 0.6, 0.8, 0.9)
    ):
        scene = make_cloud(
            noise=noise,
            outlier_share=share,
            half=half,
            axis_ratio=rng.uniform(3, 10) if ratio == 10 else rng.uniform(1.2, 3),
            skewed=True,
            clumped=index % 2 == 0,
            unit=10 ** rng.uniform(-3, 3),
            offset=1e4,
            seed=int(rng.integers(2**31)),
        )
        assert isinstance(scene.truth, Ellipsoid)
        yield scene.points, scene.truth


def load_ems(checkout: Path) -> Fitter:
    """Return a fitter that runs EMS (Liu et al., CVPR 2022) at its best outlier ratio. It needs numba."""
    sys.path.insert(0, str(checkout / "Python" / "src"))
    # It imports these to draw and to read files, neither of which it does here.
    sys.modules["mayavi"], sys.modules["plyfile"] = types.SimpleNamespace(mlab=None), types.SimpleNamespace()
    np.int = int
    from EMS.EMS_recovery import EMS_recovery

    def run(points: Floats) -> Ellipsoid:
        try:
            with warnings.catch_warnings(action="ignore"):
                found, _ = EMS_recovery(points, OutlierRatio=0.99)
        except (ValueError, ZeroDivisionError):
            return Ellipsoid(np.full(3, np.inf), np.ones(3), np.eye(3))
        return Ellipsoid(np.array(found.translation), np.sort(found.scale)[::-1], np.eye(3))

    return run


def accuracy_row(name: str, fitter: Fitter, cases: list[Case]) -> str:
    """Return a row of the fitter's successes and time, and for a `Fit` its verdicts and intervals."""
    seconds, results = zip(*(timed(partial(fitter, points)) for points, _ in cases), strict=True)
    shapes = [getattr(result, "shape", result) for result in results]
    misses = np.array(
        [[s.center - t.center, s.semi_axes - t.semi_axes] for s, (_, t) in zip(shapes, cases, strict=True)]
    )
    sizes = np.array([truth.semi_axes.mean() for _, truth in cases])
    errors = np.maximum(np.linalg.norm(misses[:, 0], axis=1), np.abs(misses[:, 1]).max(axis=1)) / sizes
    right = errors < 0.1
    cells = [
        name,
        f"{right.sum()} ({right.mean():.0%})",
        (errors < 0.05).sum(),
        f"{np.median(seconds) * 1e3:.0f}",
    ]
    if isinstance(results[0], Fit):
        reliable = np.array([result.reliable for result in results])
        bars = np.array([[result.std_errors["center"], result.std_errors["semi_axes"]] for result in results])
        covered = np.abs(misses) < 1.96 * bars
        cells += [f"{(reliable & ~right).mean():.1%}", f"{(right & ~reliable).mean():.1%}"]
        cells += [f"{covered.mean():.1%}", f"{covered[reliable].mean():.1%}"]
        cells.append(f"{np.median([len(result.history) for result in results]):.0f}")
    return "| " + " | ".join(map(str, cells)) + " |"


def accuracy(title: str, cases: list[Case], fitters: dict[str, Fitter]) -> None:
    """Print the accuracy table of `fitters` on `cases`."""
    print(f"\n{title}: {len(cases)} cases\n")
    print("| Method | Right | Within 5% | Median ms | Wrong yet reliable | Right yet not ", end="")
    print("| 95% intervals cover | The same, if reliable | Steps |\n" + "|---" * 9 + "|")
    for name, fitter in fitters.items():
        print(accuracy_row(name, fitter, cases), flush=True)


def speed(fitters: dict[str, Fitter]) -> None:
    """Print each fitter's median time on 1,000 to 100,000 points."""
    print(f"\nMedian ms\n\n| Points | {' | '.join(fitters)} |\n" + "|---" * (len(fitters) + 1) + "|")
    for count, rounds in (1000, 5), (10_000, 2), (100_000, 1):
        shares = (0, 0.3, 0.6, 0.8, 0.9) * rounds
        clouds = [make_cloud(count=count, outlier_share=s, seed=i).points for i, s in enumerate(shares)]
        medians = [np.median([timed(partial(each, p))[0] for p in clouds]) for each in fitters.values()]
        print(f"| {count:,} | {' | '.join(f'{median * 1e3:.0f}' for median in medians)} |", flush=True)


def measure_large_fit(path: Path, device: str) -> tuple[float, float]:
    """Return the seconds and extra gigabytes that fitting a saved cloud takes. Run it in a new process."""
    fit(make_cloud().points, device=device)
    points = np.load(path)
    before = peak_megabytes()
    seconds, _ = timed(partial(fit, points, device=device))
    return seconds, (peak_megabytes() - before) / 1000


def save_large(path: Path, count: int) -> None:
    np.save(path, make_cloud(count=count, outlier_share=0.5).points)


def scaling(device: str) -> None:
    """Print the time of a warm refit, and the time and memory for one and ten million points."""
    print("\n| Job | Seconds | GB above the input |\n|---|---|---|")
    points = make_cloud(count=10_000, outlier_share=0.5).points
    cold = fit(points, device=device)
    warm = np.median([timed(partial(fit, points, start=cold, device=device))[0] for _ in range(15)])
    print(f"| Warm refit of 10,000 points | {warm:.3f} | |")
    # A child's peak memory starts from its parent's, so the cloud is made in another child.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for count in 10**6, 10**7:
            path = Path(folder) / "points.npy"
            pool.apply(save_large, (path, count))
            seconds, gigabytes = pool.apply(measure_large_fit, (path, device))
            print(
                f"| {count:,} points, half of them outliers | {seconds:.2f} | {gigabytes:.2f} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a checkout of bmlklwx/EMS-superquadric_fitting")
    parser.add_argument("--seed", type=int, default=2027, help="of the generated cases")
    parser.add_argument("--rounds", type=int, default=20, help="of 25 generated cases each")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    ours = partial(fit, device=arguments.device)
    fitters: dict[str, Fitter] = {"Spheroid": ours}
    if arguments.peer:
        fitters["EMS"] = load_ems(arguments.peer)
    for fitter in fitters.values():
        fitter(make_cloud().points)
    scaling(arguments.device)
    speed(fitters)
    if DATA.is_dir():
        templates = {
            "Template": partial(ours, method="template"),
            "Template, not accelerated": partial(ours, method="template", accelerate=False),
        }
        accuracy("Reference", list(reference_cases()), fitters | templates)
    accuracy("Hard", list(hard_cases(arguments.rounds, arguments.seed)), fitters)


if __name__ == "__main__":
    main()
