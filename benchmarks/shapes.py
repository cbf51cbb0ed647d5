"""Every shape but the ellipsoid: how often it is right, and how fast, beside pyransac3d."""

import argparse
import itertools
import random
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyransac3d
from measuring import timed

from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import SyntheticCloud, make_cloud
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Cone, Cylinder, Plane, Shape, Sphere, Torus

SHARES = (0, 0.2, 0.4, 0.6, 0.8)


def scenes(name: str, shares: tuple[float, ...], rounds: int, seed: int) -> Iterator[SyntheticCloud]:
    """Yield `rounds` whole and half scans of the shape `name` at each of the outlier `shares`."""
    rng = np.random.default_rng(seed)
    for index, half, share in itertools.product(range(rounds), (False, True), shares):
        yield make_cloud(
            name,
            count=2000,
            outlier_share=share,
            half=half,
            skewed=index % 2 == 1,
            unit=10 ** rng.uniform(-3, 3),
            offset=100,
            seed=int(rng.integers(2**31)),
        )


def degrees_between(first: Floats, second: Floats) -> float:
    """Return the angle in degrees between two lines with these unit directions."""
    return float(np.degrees(np.arccos(min(abs(first @ second), 1))))


def errors(found: Shape, scene: SyntheticCloud) -> tuple[float, float]:
    """Return the error of the direction, in degrees, and of the radius or position, over the shape's size."""
    match found, scene.truth:
        case Sphere(), Sphere() as truth:
            angle, lengths = 0.0, [np.linalg.norm(found.center - truth.center), found.radius - truth.radius]
        case Plane(), Plane() as truth:
            angle, lengths = (
                degrees_between(found.normal, truth.normal),
                [(found.center - truth.center) @ found.normal],
            )
        case Cylinder(), Cylinder() as truth:
            aside = np.linalg.norm(np.cross(found.center - truth.center, found.axis))
            angle, lengths = degrees_between(found.axis, truth.axis), [aside, found.radius - truth.radius]
        case Cone(), Cone() as truth if abs(found.half_angle_degrees - truth.half_angle_degrees) < 1:
            middle = truth.apex + truth.axis * truth.height_range.mean() - found.apex
            radius = middle @ found.axis * np.tan(np.radians(found.half_angle_degrees))
            angle, lengths = (
                degrees_between(found.axis, truth.axis),
                [np.linalg.norm(np.cross(middle, found.axis)), radius - scene.size],
            )
        case Torus(), Torus() as truth:
            misses = truth.errors_of(found)
            angle, lengths = misses.pop("Axis °"), list(misses.values())
        case _:
            return np.inf, np.inf
    return angle, float(np.abs(lengths).max()) / scene.size


def accuracy(rounds: int, seed: int) -> None:
    """Print how often each shape is found, and how fast, when it is named and under `auto`."""
    print("| Shape | Named: right | Median ms | `auto`: right | Median ms |\n" + "|---" * 5 + "|")
    for name in "plane", "sphere", "cylinder", "cone", "torus":
        cells = [name]
        for shape, shares, times in (name, SHARES, rounds), ("auto", SHARES[:-1], rounds // 2):
            right, seconds = [], []
            for scene in scenes(name, shares, times, seed):
                elapsed, result = timed(partial(fit, scene.points, shape))
                angle, length = errors(result.shape, scene)
                right.append(angle < 2 and length < 0.03)
                seconds.append(elapsed)
            cells += [f"{sum(right)} of {len(right)}", f"{np.median(seconds) * 1e3:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def ransac(scene: SyntheticCloud) -> Shape:
    """Return pyransac3d's cylinder, with its default iterations and a threshold set from the true noise."""
    center, axis, radius, _ = pyransac3d.Cylinder().fit(scene.points, thresh=0.025 * scene.size)
    return Cylinder(np.array(center), np.array(axis) / np.linalg.norm(axis), float(radius), 1.0)


def cylinders(seed: int) -> None:
    """Print the time and errors of Spheroid and pyransac3d on the same cylinders."""
    print(
        "\n| Cylinder | Median ms | Median axis error | Median error of radius or position |\n"
        + "|---" * 4
        + "|"
    )
    cases = list(scenes("cylinder", SHARES, 1, seed))
    random.seed(seed)
    for name, fitter in (
        ("Spheroid", lambda scene: fit(scene.points, "cylinder").shape),
        ("pyransac3d", ransac),
    ):
        seconds, found = zip(*(timed(partial(fitter, scene)) for scene in cases), strict=True)
        angle, length = np.median([errors(*pair) for pair in zip(found, cases, strict=True)], axis=0)
        print(f"| {name} | {np.median(seconds) * 1e3:.0f} | {angle:.2f}° | {length:.2%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--rounds", type=int, default=10, help="of 10 cases a shape")
    arguments = parser.parse_args()
    fit(make_cloud().points)
    accuracy(arguments.rounds, arguments.seed)
    cylinders(arguments.seed)


if __name__ == "__main__":
    main()
