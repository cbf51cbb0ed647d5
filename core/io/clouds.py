"""Point clouds from files, in every format that Spheroid reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.records.clouds import Cloud

CLOUD_SUFFIXES = (".ply", ".obj", ".stl", ".off", ".pcd", ".las", ".laz", ".xyz", ".csv", ".txt")


def read_cloud(path: Path | str, columns: Sequence[str] | None = None) -> Cloud:
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        if suffix in (".ply", ".obj", ".stl", ".off"):
            import trimesh

            mesh = trimesh.load(path, process=False)
            has_faces = len(getattr(mesh, "faces", ()))
            points = trimesh.sample.sample_surface(mesh, 50_000, seed=0)[0] if has_faces else mesh.vertices
        elif suffix == ".pcd":
            import pypcd4

            points = pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z"))
        elif suffix in (".las", ".laz"):
            import laspy

            points = laspy.read(path).xyz
        else:
            points = np.loadtxt(path, delimiter="," if suffix == ".csv" else None, usecols=(0, 1, 2), ndmin=2)
    except Exception as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    return Cloud(np.array(points, dtype=np.float64))
