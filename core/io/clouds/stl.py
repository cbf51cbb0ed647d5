"""STL, text or binary, through trimesh."""

from io import BytesIO
from pathlib import Path

import numpy as np
from trimesh.exchange import stl

from spheroid.core.io.checks import FileError, check_count
from spheroid.core.io.clouds.meshes import sample_mesh
from spheroid.core.io.streams import standard_nans
from spheroid.core.records.clouds import Cloud


def read_stl(path: Path) -> Cloud:
    """Read points sampled from all of an STL file's solids."""
    content = path.read_bytes()
    # Binary files may start with "solid" too, but their count of triangles always holds a zero byte.
    if b"\0" in content[:134] or b"solid" not in content[:80].lower():
        declared = int.from_bytes(content[80:84], "little")
        check_count(declared, (len(content) - 84) // 50, "triangles")
        end = 84 + 50 * declared
        if len(content) - end >= 50 and content[end:].strip(b"\0"):
            raise FileError("is damaged: it holds more triangles than its header declares")
        loaded = stl.load_stl_binary(BytesIO(content[:end]))
    else:
        if b"endsolid" not in content.rstrip(b"\0\x1a \t\r\n")[-300:].lower():
            raise FileError("is truncated: it does not end with 'endsolid'")
        loaded = stl.load_stl_ascii(BytesIO(_normalise_text(content)))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    vertices = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
    return sample_mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def _normalise_text(content: bytes) -> bytes:
    """Return a text STL as lower-case ASCII with Unix line ends, as trimesh expects.

    The keyword "normal" is removed, so that trimesh skips the normals, which are often malformed.
    """
    text = b"\n".join(content.splitlines()).decode("ascii", "ignore")
    return standard_nans(text).lower().replace("normal", "").encode()
