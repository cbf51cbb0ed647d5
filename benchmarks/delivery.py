"""Measuring and delivering: a folder through `spheroid fit`, its report, many shapes, and LAZ."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import timed
from scene_clouds import pile, room
from scenes import row, table
from scipy.spatial import KDTree

from spheroid.core.fitting import fit_many
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.clouds.ply import write_ply
from spheroid.core.io.exports import write_points
from spheroid.core.io.reports import write_report
from spheroid.core.measurement import inspect


def command(*arguments):
    run = partial(subprocess.run, check=True, capture_output=True)
    return f"{timed(partial(run, [sys.executable, '-m', 'spheroid.main', 'fit', *arguments]))[0]:.1f}"


def batch(folder):
    (scans := folder / "scans").mkdir()
    for seed in range(20):
        write_ply(scans / f"{seed}.ply", make_cloud(count=100_000, seed=seed).points)
    row("`spheroid fit`, one file of 100,000 points", command(scans / "0.ply"))
    row("The same with `--report`", command(scans / "0.ply", "--report", folder / "a.html"))
    row("A folder of 20 such files, to one CSV", command(scans, "--output", folder / "a.csv"))
    row("The same with `--report`", command(scans, "--report", folder / "a.html"))


def survey(folder):
    points, targets = room(2e6, 0)
    found = fit_many(points, "all", "auto")
    seconds, inspection = timed(partial(inspect, points, found), 2)
    row(f"Measuring the {len(found)} shapes of a room of {len(points):,} points", f"{seconds:.2f}")
    write_points(folder / "a.laz", points, found)
    cloud = read_cloud(folder / "a.laz")
    seconds, _ = timed(partial(write_points, folder / "b.laz", cloud.points, found, source=cloud))
    row("Its labelled points, from LAZ to LAZ", f"{seconds:.1f}")
    for each in inspection.relations:
        if each.first.fit.shape.name == each.second.fit.shape.name == "sphere":
            ends = targets[
                KDTree(targets).query([each.first.fit.shape.center, each.second.fit.shape.center])[1]
            ]
            yield each.measurements[0], np.linalg.norm(ends[0] - ends[1])


def pebbles(folder):
    points, truths = pile(80, 0)
    found = fit_many(points, "all")
    seconds, inspection = timed(partial(inspect, points, found), 2)
    seconds += timed(partial(write_report, folder / "a.html", [inspection]), 2)[0]
    row(f"Measuring {len(found)} pebbles, and writing their page", f"{seconds:.2f}")
    tree = KDTree([each.center for each in truths])
    for each in inspection.shapes:
        yield each.headline, truths[tree.query(each.fit.shape.center)[1]].volume


def main():
    table("Job", "Seconds")
    with TemporaryDirectory() as name:
        batch(folder := Path(name))
        results = {"Distances between targets": [*survey(folder)], "Volumes of pebbles": [*pebbles(folder)]}
    table("Measurement", "Count", "Largest error", "Within 1.96 standard errors")
    for name, pairs in results.items():
        misses, errors, truths = np.transpose([(abs(m.value - truth), m.error, truth) for m, truth in pairs])
        row(name, len(pairs), f"{(misses / truths).max():.3%}", f"{np.mean(misses < 1.96 * errors):.0%}")


if __name__ == "__main__":
    main()
