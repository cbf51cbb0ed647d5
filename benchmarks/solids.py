"""The solid method beside a Gaussian mixture of the interior, with the IoU measured by ray casting."""

import argparse
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyvista
from measuring import timed
from scipy.cluster.vq import kmeans2
from scipy.spatial.transform import Rotation
from scipy.special import softmax
from scipy.stats import multivariate_normal

from spheroid.core.fitting import fit_many
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.clouds.meshes import sample_mesh
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.meshes import Mesh
from spheroid.core.records.shapes import Ellipsoid
from spheroid.resources.example_figure import example_figure

FILES = {"cow.obj": 8, "spot.obj": 8, "bunny.off": 8, "pear.obj": 3}
OTHER_FILES = {"max_planck.obj": 8, "ycb_pear.stl": 3, "ycb_can.ply": 8, "ycb_box.ply": 8}
RAYS, POINTS_ON_RAY = 20_000, 24


def tube(path: Floats, radius: float) -> pyvista.PolyData:
    return pyvista.MultipleLines(path).tube(radius=radius, n_sides=24, capping=True)


def generated() -> Iterator[tuple[str, Cloud, int]]:
    """Yield named objects, turned off the axes, and how many ellipsoids each gets."""
    t = np.linspace(0, 1, 120)
    legs = [
        pyvista.Cylinder(center=(x, y, -0.4), direction=(0, 0, 1), radius=0.04, height=0.8)
        for x in (-0.5, 0.5)
        for y in (-0.3, 0.3)
    ]
    objects = {
        "rod, 100 to 1": (pyvista.Cylinder(radius=0.005, height=1), 4),
        "snake": (tube(np.c_[t, 0.08 * np.sin(10 * t), 0 * t], 0.012), 12),
        "spring": (tube(np.c_[np.cos(13 * t), np.sin(13 * t), 3 * t], 0.1), 24),
        "coiled wire": (tube(np.c_[t * np.cos(9 * t), t * np.sin(9 * t), t**2] * 2, 0.04), 16),
        "torus": (pyvista.ParametricTorus(1, 0.25, u_res=60, v_res=30), 8),
        "table": (pyvista.merge([pyvista.Box((-0.6, 0.6, -0.4, 0.4, 0.005, 0.075)), *legs]), 8),
    }
    turn = Rotation.from_rotvec([0.5, 0.7, 0.2])
    for name, (surface, count) in objects.items():
        whole = surface.triangulate().clean(tolerance=1e-6).compute_normals(auto_orient_normals=True)
        yield name, sample_mesh(turn.apply(np.array(whole.points, float)), whole.regular_faces), count
    yield "example elephant", example_figure(), 16


def ray_cast(mesh: Mesh, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return random points in a box round `mesh`, and whether each is inside it, by signed crossings."""
    used = mesh.vertices[np.unique(mesh.triangles)]
    axes = np.linalg.svd(used - used.mean(axis=0), full_matrices=False)[2]
    corners = (mesh.vertices @ axes.T)[mesh.triangles]
    lows, highs = corners.min(axis=1).T.copy(), corners.max(axis=1).T.copy()
    low, high = lows.min(axis=1), highs.max(axis=1)
    low, high = low - 0.15 * (high - low), high + 0.15 * (high - low)
    points = rng.uniform(low, high, (RAYS, POINTS_ON_RAY, 3))
    points[:, :, 1:] = points[:, :1, 1:]
    inside = np.zeros(points.shape[:2], bool)
    for ray, (_, y, z) in enumerate(points[:, 0]):
        near = corners[(lows[1] < y) & (y < highs[1]) & (lows[2] < z) & (z < highs[2])]
        a, b = (np.roll(near[..., 1:] - (y, z), shift, axis=1) for shift in (-1, -2))
        areas = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
        hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
        depths = (areas[hit] * near[hit, :, 0]).sum(axis=1) / areas[hit].sum(axis=1)
        inside[ray] = (depths > points[ray, :, :1]) @ np.sign(areas[hit, 0]) != 0
    return points.reshape(-1, 3) @ axes, inside.ravel()


def gaussian_mixture(interior: Floats, count: int, rng: np.random.Generator) -> list[Ellipsoid]:
    """Return the solid ellipsoids with the moments of the components of a mixture, fitted by EM."""
    responsibilities = np.eye(count)[kmeans2(interior, count, minit="++", seed=rng)[1]].T + 1e-9
    for _ in range(40):
        means = responsibilities @ interior / responsibilities.sum(axis=1, keepdims=True)
        covariances = [np.cov(interior.T, aweights=each) for each in responsibilities]
        parts = zip(responsibilities.sum(axis=1), means, covariances, strict=True)
        logs = [np.log(size) + multivariate_normal.logpdf(interior, *moments) for size, *moments in parts]
        responsibilities = softmax(logs, axis=0) + 1e-9
    spectra = map(np.linalg.eigh, covariances)
    return [
        Ellipsoid(mean, np.sqrt(5 * each[0]), each[1].T) for mean, each in zip(means, spectra, strict=True)
    ]


def iou(shapes: Sequence[Ellipsoid], points: Floats, inside: Floats) -> float:
    covered = np.any([(((points - s.center) @ s.axes.T / s.semi_axes) ** 2).sum(1) <= 1 for s in shapes], 0)
    return float((covered & inside).sum() / (covered | inside).sum())


def protrusion(shapes: Sequence[Ellipsoid], points: Floats) -> float:
    """Return how far the shapes reach beyond the bounding box of `points`, over its length."""
    centers = np.array([each.center for each in shapes])
    reach = np.array([np.linalg.norm(each.axes.T * each.semi_axes, axis=1) for each in shapes])
    beyond = np.maximum(centers + reach - points.max(axis=0), points.min(axis=0) - centers + reach)
    return float(beyond.max() / np.ptp(points, axis=0).max())


def measure(name: str, cloud: Cloud, count: int) -> None:
    rng = np.random.default_rng(1)
    points, inside = ray_cast(cloud.mesh, rng)
    solve = partial(fit_many, cloud.points, method="solid")
    from_points = solve(count)
    seconds, found = timed(partial(solve, count, mesh=cloud.mesh))
    more, fewer = (timed(partial(solve, count + step, mesh=cloud.mesh, start=found))[0] for step in (1, -1))
    enclosing = solve(count, mesh=cloud.mesh, enclose=True)
    shapes = [fit.shape for fit in found]
    mixtures = (gaussian_mixture(rng.permutation(points[inside])[:2500], count, rng) for _ in range(3))
    baseline = max(mixtures, key=lambda each: iou(each, points[::8], inside[::8]))
    ious = [iou(each, points, inside) for each in (baseline, shapes, [fit.shape for fit in from_points])]
    cells = [f"{each:.3f}" for each in (*ious, found.union.iou, enclosing.union.iou)]
    beyond = protrusion(shapes, cloud.mesh.vertices[np.unique(cloud.mesh.triangles)])
    cells += [f"{max(beyond, 0):.1%}", f"{seconds:.2f}", f"{max(more, fewer):.2f}"]
    print(f"| {name} | {count} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the four main meshes")
    quick = parser.parse_args().quick
    folder = Path(os.environ.get("SPHEROID_TEST_DATA", "../shared/data")) / "clouds"
    fit_many(example_figure().points, 2, method="solid")  # Loads the modules.
    print("| Object | Count | Mixture | Mesh | Points | Reported | Enclosing | Beyond the box | s | s, ±1 |")
    print("|---" * 10 + "|")
    for name, count in (FILES if quick else FILES | OTHER_FILES).items() if folder.is_dir() else ():
        measure(name, read_cloud(folder / name), count)
    for each in () if quick else generated():
        measure(*each)


if __name__ == "__main__":
    main()
