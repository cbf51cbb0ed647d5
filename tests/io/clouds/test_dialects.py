"""Point-cloud files as particular programs write them."""

import json
import struct

import lzf
import numpy as np
import pytest
import trimesh

from spheroid.core.errors import InputError
from spheroid.core.io.clouds import read_cloud

POINTS = np.random.default_rng(0).integers(-999, 999, (30, 3)) / 8


def text(rows, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cloud(tmp_path / name).points

    return write_and_read


def pcd_data(encoding, fields):
    """The DATA line and the data, for fields that are arrays with a row for each point."""
    if encoding == "ascii":
        data = text(np.column_stack(fields)).encode()
    elif encoding == "binary":
        data = b"".join(value.tobytes() for point in zip(*fields, strict=True) for value in point)
    else:
        plain = b"".join(field.tobytes() for field in fields)
        packed = lzf.compress(plain, 2 * len(plain))
        data = struct.pack("<II", len(packed), len(plain)) + packed
    return f"DATA {encoding}\n".encode() + data


X, Y, Z = POINTS.astype("<f4").T
BYTES = np.ones((30, 4), "u1")
PADDED = "FIELDS x _ y z _\nSIZE 4 1 4 4 1\nTYPE F U F F U\nCOUNT 1 4 1 1 4\nPOINTS 30\n"
PCD_HEADERS = {
    "brackets": ("FIELDS Planarity_(0.1) x y z\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 30\n", [Z, X, Y, Z]),
    "version .5": ("# .PCD v.5\nVERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 30\n", [X, Y, Z]),
    "only names": ("COLUMNS x y z\nWIDTH 5\nHEIGHT 6\n", [X, Y, Z]),
    "upper case": ("VERSION .6\nFIELDS Z Y X\nSIZE 8 4 4\nTYPE F F F\nPOINTS 30\n", [Z.astype("<f8"), Y, X]),
    "padding": (PADDED, [X, BYTES, Y, Z, BYTES]),
}


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("dialect", PCD_HEADERS)
def test_pcd_headers(read, dialect, encoding):
    header, fields = PCD_HEADERS[dialect]
    np.testing.assert_array_equal(read("a.pcd", header.encode() + pcd_data(encoding, fields)), POINTS)


@pytest.mark.parametrize("encoding", ["ascii", "binary_compressed"])
def test_pcd_padding_that_is_declared_but_not_stored(read, encoding):
    np.testing.assert_array_equal(read("a.pcd", PADDED.encode() + pcd_data(encoding, [X, Y, Z])), POINTS)


def test_pcd_points_before_or_after_a_page_of_zeros(read):
    header, data = b"FIELDS x y z\nPOINTS 30\nDATA binary\n", POINTS.astype("<f4").tobytes()
    zeros = bytes(4096 - len(header))
    np.testing.assert_array_equal(read("new.pcd", header + data + zeros), POINTS)
    np.testing.assert_array_equal(read("old.pcd", header + zeros + data), POINTS)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_with_an_undeclared_field_is_refused(read, encoding):
    with pytest.raises(InputError, match="its header"):
        read("a.pcd", b"FIELDS x y z\nPOINTS 30\n" + pcd_data(encoding, [X, Y, Z, X]))


def ptx_scan(points, axes, position, extra):
    matrix = np.c_[[*axes, position], [0, 0, 0, 1]]
    return f"5\n6\n{text([position, *axes, *matrix])}{text([*point, *extra] for point in points)}"


def test_every_ptx_scan_is_placed_by_its_pose(read):
    local = POINTS.copy()
    local[4] = 0
    first = ptx_scan(local, np.eye(3), [1, 2, 3], [0.5])
    second = ptx_scan(local, [[0, 1, 0], [-1, 0, 0], [0, 0, 1]], [100, 200, 10], [0.5, 9, 9, 9])
    local[4] = np.nan
    x, y, z = local.T
    expected = np.vstack([np.c_[x + 1, y + 2, z + 3], np.c_[100 - y, 200 + x, 10 + z]])
    np.testing.assert_array_equal(read("two.ptx", first + second), expected)
    with pytest.raises(InputError, match="truncated"):
        read("short.ptx", first.rstrip().rpartition("\n")[0] + "\n" + second)


def ply_header(form, properties, count=30):
    return f"ply\nformat {form} 1.0\nelement vertex {count}\n{text(properties, 'property ')}end_header\n"


def test_ply_properties_may_repeat_or_hold_spaces(read):
    properties = [("float", name) for name in ("x", "_", "y", "z", "_", "scalar_Scalar field")]
    rows = np.column_stack([X, Z, Y, Z, X, X])
    np.testing.assert_array_equal(read("a.ply", ply_header("ascii", properties) + text(rows)), POINTS)
    header = ply_header("binary_little_endian", properties)
    for ending in "\n", "\r":
        np.testing.assert_array_equal(
            read("a.ply", header.replace("\n", ending).encode() + rows.tobytes()), POINTS
        )


def test_a_compressed_splat_file_is_named(read):
    with pytest.raises(InputError, match="compressed Gaussian splat"):
        read("a.ply", ply_header("binary_little_endian", [("uint", "packed_position")]).encode() + bytes(120))


TEXT_FORMATS = {
    "ply": ply_header("ascii", [("float", axis) for axis in "xyz"], 32) + "{}",
    "pcd": "FIELDS x y z\nPOINTS 32\nDATA ascii\n{}",
    "off": "OFF\n32 0 0\n{}",
    "ptx": "32\n1\n" + text([[0, 0, 0], *np.eye(3), *np.eye(4)]) + "{}",
    "vtk": "# vtk DataFile Version 3.0\nscan\nASCII\nDATASET POLYDATA\nPOINTS 32 float\n{}",
    "vtp": '<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="32"><Points><DataArray type="Float64" '
    'NumberOfComponents="3" format="ascii">{}</DataArray></Points></Piece></PolyData></VTKFile>',
    "obj": "{}",
    "xyz": "{}",
}


@pytest.mark.parametrize("word", ["-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#IND00e+000", "1.#INF"])
@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_windows_spellings_of_nan_are_missing_points(read, suffix, word):
    rows = text([[1, 2, word], [word] * 3, *POINTS], "v " if suffix == "obj" else "")
    points = read(f"a.{suffix}", TEXT_FORMATS[suffix].format(rows))
    np.testing.assert_array_equal(points, np.vstack([np.full((2, 3), np.nan), POINTS]))


def edited_glb(geometry, edit):
    """The geometry as a GLB file, after `edit` has changed its JSON description."""
    content = trimesh.Scene(geometry).export(file_type="glb")
    end = 20 + int.from_bytes(content[12:16], "little")
    edit(gltf := json.loads(content[20:end]))
    description = json.dumps(gltf).encode()
    description += b" " * (-len(description) % 4)
    chunks = struct.pack("<I4s", len(description), b"JSON") + description + content[end:]
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def test_glb_meshes_are_placed_by_the_scene_graph(read):
    def edit(gltf):
        gltf["scenes"] = [{"nodes": [0, 2, 3]}]
        gltf["nodes"] = [
            {"children": [1], "translation": [5e6, 0, 0], "rotation": [0, 0, 0.5**0.5, 0.5**0.5]},
            {"mesh": 0, "translation": [10, 0, 0], "scale": [2, 2, 2]},
            {"mesh": 0},
            {"mesh": 1, "translation": [0, 0, 20]},
        ]

    points = read("a.glb", edited_glb([trimesh.creation.box([2] * 3), trimesh.creation.box([4] * 3)], edit))
    for centre, half_side, share in [([5e6, 10, 0], 2, 4 / 9), (0, 1, 1 / 9), ([0, 0, 20], 2, 4 / 9)]:
        on_cube = np.isclose(abs(points - centre).max(axis=1), half_side)
        assert on_cube.mean() == pytest.approx(share, abs=0.001)


def test_a_glb_may_hold_points_alone(read):
    np.testing.assert_array_equal(read("a.glb", edited_glb(trimesh.PointCloud(POINTS), len)), POINTS)


def test_a_compressed_glb_is_named(read):
    content = edited_glb(
        trimesh.creation.box(), lambda gltf: gltf.update(extensionsUsed=["KHR_draco_mesh_compression"])
    )
    with pytest.raises(InputError, match="Draco"):
        read("a.glb", content)


def test_another_text_format_is_not_read_as_a_table(read):
    with pytest.raises(InputError, match=r"does not read.*\.glb"):
        read("a.wrl", "#VRML V2.0 utf8\npoint [\n" + text(POINTS) + "]\n")
