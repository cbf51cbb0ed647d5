"""How often a measurement lies within two standard errors of the truth, on generated scans.

    python benchmarks/metrology.py [TRIALS]

Each trial has a fresh pose, noise of 0.3% to 2% of the size, 300 to 3,000 points a shape and 10% clutter.
"""

import sys
from collections import defaultdict

import numpy as np
from scipy.spatial.transform import Rotation

from spheroid.core.fitting import fit
from spheroid.core.measurement import measure, measure_between

PI = np.pi


class Scanner:
    """Makes one trial's clouds, all in the same random pose, and fits them."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.turn = Rotation.random(rng=self.rng).as_matrix()
        self.noise, self.count = 0.003 * 7 ** self.rng.random(), int(300 * 10 ** self.rng.random())

    def uniform(self, low=0.0, high=1.0):
        return self.rng.uniform(low, high, self.count)

    def fit(self, kind, x, y, z):
        points = np.column_stack([x, y, z]) + self.rng.normal(0, self.noise, (len(x), 3))
        clutter = self.rng.uniform(points.min(axis=0) - 0.3, points.max(axis=0) + 0.3, (len(x) // 9, 3))
        points = np.vstack([points, clutter]) @ self.turn + 100
        found = fit(points, kind, effort="quick")
        return found, points[found.inlier_probability > 0.5]

    def cap(self, kind, semi_axes, lowest, shift=0.0):
        z, angle = self.uniform(lowest, 1), self.uniform(0, 2 * PI)
        x, y, z = np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z
        return self.fit(kind, semi_axes[0] * x + shift, semi_axes[1] * y, semi_axes[2] * z + shift)

    def pipe(self, radius, shift=0.0, oval=0.0, arc=PI):
        angle = self.uniform(0, arc)
        radius = radius + oval / 2 * np.cos(2 * angle)
        return self.fit(
            "cylinder", radius * np.cos(angle) + shift, radius * np.sin(angle), self.uniform(0, 3)
        )


def trial(scan):
    """Yield each case's name, its measurements, and their true values."""
    ball, other = scan.cap("sphere", (1, 1, 1), 0.4), scan.cap("sphere", (1, 1, 1), 0.4, 3)
    yield "Sphere, 30% seen", measure(*ball), {"diameter": 2, "volume": 4 * PI / 3, "sphericity": 0}
    yield "Two of them", measure_between(ball[0], other[0]), {"distance": 18**0.5, "gap": 18**0.5 - 2}
    area = 2 * PI * (1 + 1.5 * np.arcsin(5**0.5 / 3) / (5**0.5 / 3))
    egg = scan.cap("ellipsoid", (1.5, 1, 1), -0.3)
    yield "Egg, 65% seen", measure(*egg), {"long_diameter": 3, "volume": 2 * PI, "area": area}
    outer, inner = scan.pipe(1), scan.pipe(0.8, 0.05)
    yield "Half a pipe", measure(*outer), {"diameter": 2, "length": 3, "volume": 3 * PI, "cylindricity": 0}
    yield "Two, eccentric", measure_between(outer[0], inner[0]), {"axis_offset": 0.05, "angle_degrees": 0}
    tube = scan.pipe(1, oval=0.04, arc=2 * PI), scan.pipe(0.8, arc=2 * PI)
    yield "Oval pipe", measure(*tube[0]), {"roundness": 0.04}
    yield "With its bore", measure_between(tube[0][0], tube[1][0]), {"wall_thickness": 0.2}
    height, angle = np.sqrt(scan.uniform(1, 9)), scan.uniform(0, 1.5 * PI)
    cone = scan.fit("cone", height / 2 * np.cos(angle), height / 2 * np.sin(angle), height)
    sizes = {"large_diameter": 3, "small_diameter": 1, "height": 2, "volume": 26 * PI / 12}
    yield "Cone", measure(*cone), {"cone_angle_degrees": 2 * np.degrees(np.arctan(0.5)), **sizes}
    x, y = scan.uniform(-2, 2), scan.uniform(-1, 1)
    floor, bowed = scan.fit("plane", x, y, 0 * x), scan.fit("plane", x, y, 0.01 * x**2)
    yield "Rectangle", measure(*floor), {"length": 4, "area": 8, "flatness": 0}
    yield "Bowed", measure(*bowed), {"flatness": 0.04}
    radius = np.sqrt(scan.uniform())
    disc = scan.fit("plane", radius * np.cos(angle * 4 / 3) + 3, radius * np.sin(angle * 4 / 3), 1 + 0 * x)
    yield "Disc", measure(*disc), {"area": PI}
    yield "Disc and rectangle", measure_between(disc[0], floor[0]), {"distance": 1}
    roof = scan.fit("plane", x, 1 + (y + 1) / 2, (y + 1) * 3**0.5 / 2)
    yield "Roof", measure_between(roof[0], floor[0]), {"angle_degrees": 120}
    yield "Pipe on rectangle", measure_between(outer[0], floor[0]), {"angle_degrees": 90}


def main(trials=100):
    scores = defaultdict(list)
    for seed in range(trials):
        for case, measurements, truths in trial(Scanner(seed)):
            found = {each.name: each for each in measurements}
            for name, truth in truths.items():
                each = found.get(name)
                scores[case, name].append((each.value - truth) / each.error if each else np.inf)
    print(f"{'Case':20}{'Measurement':20}{'Within 2 errors':>16}{'Median z':>10}{'Median |z|':>12}")
    for (case, name), z in scores.items():
        sizes = np.abs(z)
        print(f"{case:20}{name:20}{np.mean(sizes < 1.96):16.0%}{np.median(z):10.2f}{np.median(sizes):12.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
