"""Spheres, pipes and ellipsoids under a lidar's noise: how often fits are right, and their errors honest."""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from measuring import timed

from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.fitting.synthetic_scans import SyntheticScan, make_scan
from spheroid.core.records.fits import Fit

SHAPES = "sphere", "cylinder", "ellipsoid"


class Outcome(NamedTuple):
    rings: int
    error: float
    """The largest of the centre's and the radii's, over the size."""
    radius_error: float
    covered: list[bool]
    """Whether each radius's 95% interval holds the truth."""
    fit: Fit
    seconds: float


def scans(count: int, seed: int) -> Iterator[tuple[int, SyntheticScan]]:
    """Yield `count` scans, each with its number of rings."""
    rng = np.random.default_rng(seed)

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    for index in range(count):
        rings, noise = round(log_uniform(2, 60)), log_uniform(0.005, 0.15)
        scan = make_scan(
            SHAPES[index % 3],
            rings=rings,
            columns=int(rng.integers(30, 120)),
            noise=noise,
            growth=rng.choice([0, 0.5, 1]),
            range_step=rng.choice([0, noise]),
            footprint=rng.choice([0, 0, 0.02]),
            outlier_share=rng.choice([0, 0.1, 0.3, 0.5]),
            distance=log_uniform(8, 80),
            seed=int(rng.integers(2**31)),
        )
        if len(scan.points) >= 20:
            yield rings, scan


def radii_of(result: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return a fit's radius or semi-axes, and their standard errors."""
    name = "semi_axes" if result.shape.name == "ellipsoid" else "radius"
    return np.atleast_1d(getattr(result.shape, name)), np.atleast_1d(result.std_errors[name])


def outcome(rings: int, scan: SyntheticScan, **options: Any) -> Outcome:
    seconds, result = timed(partial(fit, scan.points, scan.truth.name, **options))
    error = max(value for name, value in scan.truth.errors_of(result.shape).items() if "°" not in name)
    radii, errors = radii_of(result)
    misses = radii - getattr(scan.truth, "semi_axes", scan.size)
    return Outcome(rings, error, abs(misses.mean()), list(abs(misses) < 1.96 * errors), result, seconds)


def row(name: str, outcomes: list[Outcome]) -> str:
    reliable = [each for each in outcomes if each.fit.reliable]
    many = [each.fit.reliable and each.error < 0.1 for each in outcomes if each.rings >= 8]
    cells = [
        name,
        f"{sum(each.error > 0.1 for each in reliable)} of {len(outcomes)}",
        f"{np.mean(many):.1%}",
        f"{np.mean([hit for each in reliable for hit in each.covered]):.1%}",
        f"{np.median([each.radius_error for each in outcomes if each.rings >= 30]):.2%}",
        f"{np.mean([each.fit.line_of_sight is not None for each in outcomes]):.0%}",
        f"{np.median([each.seconds for each in outcomes]) * 1e3:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def stability(cases: list[tuple[int, SyntheticScan]], outcomes: list[Outcome]) -> None:
    """Print how far another seed and another order of the rows move the reliable fits."""
    moves, rng = [], np.random.default_rng(0)
    for (_, scan), first in zip(cases, outcomes, strict=False):
        other = fit(rng.permutation(scan.points), scan.truth.name, seed=1)
        if first.fit.reliable and other.reliable:
            radii, errors = radii_of(first.fit)
            moves.append((abs(radii_of(other)[0] - radii) / errors).max())
    below = np.sum(np.array(moves) < 1)
    print(f"\nWith another seed and order, {below} of {len(moves)} reliable fits move by under an error.")
    print(f"The median move is {np.median(moves):.2f} of one.")


def round_noise(seed: int) -> None:
    """Print what the test for range noise costs, and finds, where the noise is round."""
    print("\n| Round noise | Found round | Median ms | With `noise_model='round'` |\n" + "|---" * 4 + "|")
    makers = {
        "Whole and half shells": lambda index: make_cloud(
            SHAPES[index % 3],
            noise=0.02,
            half=index % 2 == 1,
            outlier_share=index % 5 / 10,
            seed=seed + index,
        ),
        "Ray-cast": lambda index: make_scan(
            SHAPES[index % 3], noise=0, round_noise=0.02, outlier_share=index % 5 / 10, seed=seed + index
        ),
    }
    for name, make in makers.items():
        clouds = [make(index) for index in range(60)]
        runs = [[outcome(0, each, noise_model=model) for model in ("auto", "round")] for each in clouds]
        auto, plain = np.median([[each.seconds for each in pair] for pair in runs], axis=0) * 1e3
        found = sum(pair[0].fit.line_of_sight is None for pair in runs)
        print(f"| {name} | {found} of {len(runs)} | {auto:.0f} | {plain:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--count", type=int, default=600)
    arguments = parser.parse_args()
    fit(make_cloud().points)
    cases = list(scans(arguments.count, arguments.seed))
    print(
        "| Noise model | Over 10% off yet reliable | Right and reliable, from 8 rings | 95% intervals cover "
        "| Median radius error, from 30 rings | Line of sight found | Median ms |\n" + "|---" * 7 + "|"
    )
    outcomes = [outcome(*case) for case in cases]
    print(row("`auto`", outcomes), flush=True)
    print(
        row("`auto`, with `scanner`", [outcome(*case, scanner=case[1].scanner) for case in cases]), flush=True
    )
    print(row("`round`", [outcome(*case, noise_model="round") for case in cases]), flush=True)
    stability(cases[: len(cases) // 3], outcomes)
    round_noise(arguments.seed)


if __name__ == "__main__":
    main()
