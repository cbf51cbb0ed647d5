import gzip
import json
import re
import struct
import subprocess
import sys
from functools import partial

import laspy
import numpy as np
import pye57
import pypcd4
import pytest
import pyvista as pv
import trimesh

from spheroid.core.errors import InputError
from spheroid.core.io import checks
from spheroid.core.io.clouds import CLOUD_SUFFIXES, read_cloud

LOCAL = np.random.default_rng(0).uniform(-9, 9, (123, 3)).round(3)
ORIGIN = np.array([512_345.0, 5_412_345.0, 321.0])
SURVEY = LOCAL + ORIGIN


def ply_header(form, vertices, kind="double", faces=None):
    lines = ["ply", f"format {form} 1.0", "comment café", f"element vertex {vertices}"]
    lines += [f"property {kind} {axis}" for axis in "xyz"]
    lines += [f"element face {faces}", "property list uchar int vertex_indices"] if faces else []
    return "\n".join([*lines, "end_header\n"]).encode()


def text(points, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in points).encode()


def write_pcd(path, encoding):
    pypcd4.PointCloud.from_points(SURVEY, list("xyz"), [np.float64] * 3).save(path, pypcd4.Encoding(encoding))


def write_las(path, point_format):
    file = laspy.create(point_format=point_format)
    file.header.offsets, file.header.scales = ORIGIN, [0.001] * 3
    file.x, file.y, file.z = SURVEY.T
    file.write(path)


def e57_fields(points):
    return {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", points.T, strict=True)}


def write_e57(path):
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(e57_fields(LOCAL), translation=ORIGIN)


CLOUDS = {
    "text.ply": lambda path: path.write_bytes(ply_header("ascii", 123, "float") + text(SURVEY)),
    "big.ply": lambda path: path.write_bytes(
        ply_header("binary_big_endian", 123) + SURVEY.astype(">f8").tobytes()
    ),
    "points.off": lambda path: path.write_bytes(b"OFF\n123 0 0\n" + text(SURVEY)),
    "text.vtk": lambda path: path.write_bytes(
        b"# vtk DataFile Version 3.0\nscan\nASCII\nDATASET POLYDATA\nPOINTS 123 float\n" + text(SURVEY)
    ),
    "binary.vtk": lambda path: pv.PolyData(SURVEY).save(path),
    "binary.vtp": lambda path: pv.PolyData(SURVEY).save(path),
    **{f"{name}.pcd": partial(write_pcd, encoding=name) for name in ("ascii", "binary", "binary_compressed")},
    **{f"format{n}.{end}": partial(write_las, point_format=n) for n in (0, 6) for end in ("las", "laz")},
    "scan.ptx": lambda path: path.write_bytes(
        b"123\n1\n"
        + text([ORIGIN, *np.eye(3), *np.eye(3, 4), [*ORIGIN, 1]])
        + text(np.c_[LOCAL, np.ones(123)])
    ),
    "scan.e57": write_e57,
    "array.npy": lambda path: np.save(path, SURVEY),
    "scan.pts": lambda path: path.write_bytes(b"123\n" + text(SURVEY)),
}

# A 1 x 2 x 4 box, whose top has far more triangles than its other sides.
_box = trimesh.creation.box((1, 2, 4))
for _ in range(3):
    _box = _box.subdivide(np.flatnonzero(_box.face_normals[:, 2] > 0.9))
BOX = pv.make_tri_mesh(np.array(_box.vertices), np.array(_box.faces))
MESHES = {
    **{
        f"{'binary' if binary else 'text'}-box.{end}": partial(BOX.save, binary=binary)
        for end in ("ply", "stl", "vtk", "vtp")
        for binary in (True, False)
    },
    "grid-box.vtk": BOX.cast_to_unstructured_grid().save,
    "box.off": _box.export,
    "box.obj": _box.export,
    "box.glb": _box.export,
}


@pytest.fixture
def make(tmp_path):
    def write(name):
        (CLOUDS | MESHES)[name](tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", CLOUDS)
def test_survey_coordinates_stay_exact(make, tmp_path, name):
    points = read_cloud(make(name).rename(tmp_path / f"É {name.upper()}")).points
    assert type(points) is np.ndarray and points.dtype == np.float64
    np.testing.assert_allclose(points, SURVEY, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", MESHES)
def test_meshes_are_sampled_by_area_and_alike_each_time(make, name):
    path = make(name)
    points = read_cloud(path).points
    on_side = np.isclose(abs(points), [0.5, 1, 2])
    assert on_side.any(axis=1).all()
    np.testing.assert_allclose(on_side.mean(axis=0), np.array([8, 4, 2]) / 14, atol=0.002)
    assert np.var(points[on_side[:, 0], 2]) == pytest.approx(4**2 / 12, rel=0.04)
    np.testing.assert_array_equal(read_cloud(path).points, points)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "obj", "off"])
def test_mixed_and_concave_polygons_are_covered_exactly(tmp_path, form):
    corners = np.array([(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (5, 0), (7, 0), (5, 1)])
    vertices = np.pad(corners, ((0, 0), (0, 1))) + ORIGIN + 0.001
    faces = [[6, 7, 8], [0, 1, 2, 3, 4, 5]]
    content = ply_header(form, 9, faces=2)
    if form == "obj":
        content = text(vertices, "v ") + text([[f"{i - 9}/7/7" for i in face] for face in faces], "f ")
    elif form == "off":
        content = (
            b"OFF9 2 0\n# With colours\n" + text(vertices) + text([[len(f), *f, 0.5, 0, 0] for f in faces])
        )
    elif form == "ascii":
        content += text(vertices) + text([[len(face), *face] for face in faces])
    else:
        content += vertices.tobytes() + b"".join(struct.pack(f"<B{len(f)}i", len(f), *f) for f in faces)
    path = tmp_path / (f"mesh.{form}" if form in ("obj", "off") else "mesh.ply")
    path.write_bytes(content)
    x, y, z = (read_cloud(path).points - ORIGIN - 0.001).T
    assert not ((x > 1) & (y > 1)).any() and abs(z).max() < 1e-9
    assert np.mean(x >= 5) == pytest.approx(1 / 4, abs=0.001)


@pytest.mark.parametrize("origin", [0, ORIGIN])
def test_a_hole_in_a_face_stays_empty(tmp_path, origin):
    corners = np.array(
        [(0, 0), (3, 0), (3, 3), (0, 3), (1, 1), (1, 2), (2, 2), (2, 1), (5, 0), (9, 0), (5, 1)]
    )
    path = tmp_path / "plate.obj"
    path.write_bytes(
        text(np.pad(corners, ((0, 0), (0, 1))) + origin, "v ") + b"f 9 10 11\nf 1 2 3 4 1 5 6 7 8 5\n"
    )
    x, y, _ = (read_cloud(path).points - origin).T
    assert not ((abs(x - 1.5) < 0.5) & (abs(y - 1.5) < 0.5)).any()
    assert np.mean(x >= 5) == pytest.approx(2 / 10, abs=0.001)


@pytest.mark.parametrize("name", CLOUDS | MESHES)
def test_a_gzipped_file_gives_the_same_points(make, tmp_path, name):
    path, packed = make(name), tmp_path / f"{name}.GZ"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(read_cloud(packed).points, read_cloud(path).points)
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name}.GZ: is truncated"):
        read_cloud(packed)


@pytest.mark.parametrize("ending", [b"\r", b"\r\n"])
@pytest.mark.parametrize(
    "name",
    ["text.ply", "points.off", "text.vtk", "ascii.pcd", "scan.ptx", "scan.pts", "box.obj", "text-box.stl"],
)
def test_any_line_ends_give_the_same_points(make, name, ending):
    path = make(name)
    expected = read_cloud(path).points
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    np.testing.assert_array_equal(read_cloud(path).points, expected)


def test_an_obj_without_faces_is_a_cloud(tmp_path):
    path = tmp_path / "points.obj"
    coloured = text(np.pad(SURVEY, ((0, 0), (0, 4))), "v +").replace(b"\n", b"\r\nvn 0 0 1\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + coloured + b"mtllib my file.mtl\r\n")
    np.testing.assert_array_equal(read_cloud(path).points, SURVEY)


def test_an_obj_that_is_cut_short_is_noticed(make):
    path = make("box.obj")
    content = path.read_bytes().rstrip().rpartition(b"\n")[0]
    path.write_bytes(content)
    assert "cut short" in read_cloud(path).notes[-1]
    path.write_bytes(b"# Faces: %d\n" % BOX.n_cells + content)
    with pytest.raises(InputError, match="truncated"):
        read_cloud(path)


def test_a_few_faces_do_not_hide_a_cloud(tmp_path):
    path = tmp_path / "scan.off"
    path.write_bytes(b"OFF\n123 1 0\n" + text(SURVEY) + b"3 0 1 2\n")
    np.testing.assert_array_equal(read_cloud(path).points, SURVEY)


def test_every_e57_scan_is_placed_by_its_pose(tmp_path):
    path = tmp_path / "two.e57"
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(e57_fields(LOCAL) | {"cartesianInvalidState": (np.arange(123) == 5).astype("b")})
        quarter_turn = np.array([1, 0, 0, 1]) / np.sqrt(2)
        file.write_scan_raw(e57_fields(LOCAL), rotation=quarter_turn, translation=ORIGIN)
    expected = np.vstack([LOCAL, LOCAL[:, [1, 0, 2]] * [-1, 1, 1] + ORIGIN])
    expected[5] = np.nan
    np.testing.assert_allclose(read_cloud(path).points, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "array",
    [
        SURVEY.T,
        SURVEY.reshape(3, 41, 3),
        np.hstack([SURVEY, LOCAL]),
        np.rec.fromarrays(SURVEY.T[::-1], names="z,y,x"),
    ],
)
def test_arrays_in_other_arrangements(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.npy").points, SURVEY)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (SURVEY.astype(object), "Python objects"),
        (SURVEY[:, :2], "shape"),
        (np.ones((50, 50)), "shape"),
        (SURVEY * 1j, "complex"),
        (SURVEY * np.nan, "no points with finite"),
        (SURVEY[:0], "no points"),
    ],
)
def test_arrays_that_are_not_points_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", CLOUD_SUFFIXES)
def test_what_is_no_cloud_at_all_is_refused(tmp_path, suffix):
    path = tmp_path / f"scan{suffix}"
    with pytest.raises(InputError, match="no such file"):
        read_cloud(path)
    for content in (b"", b"\n", b"<html>Not found</html>\n", np.random.default_rng(0).bytes(3000)):
        path.write_bytes(content)
        with pytest.raises(InputError, match=re.escape(str(path))):
            read_cloud(path)
    path.unlink()
    path.mkdir()
    with pytest.raises(InputError, match="folder"):
        read_cloud(path)


@pytest.mark.parametrize("name", [name for name in CLOUDS | MESHES if name != "box.obj"])
def test_a_truncated_file_is_refused(make, name):
    path = make(name)
    content = path.read_bytes()
    for share in (0.01, 0.1, 0.3, 0.5, 0.7, 0.9):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=name):
            read_cloud(path)


@pytest.mark.parametrize("count", [124, 40_000_000, 4_000_000_000])
@pytest.mark.parametrize("name", [name for name in CLOUDS if name != "scan.e57"] + ["binary-box.stl"])
def test_a_header_that_claims_too_many_points_is_refused(make, capped, name, count):
    path = make(name)
    content = bytearray(path.read_bytes())
    if name.startswith("format"):
        struct.pack_into("<I", content, 107 if "0" in name else 247, count)
    elif name.endswith("stl"):
        struct.pack_into("<I", content, 80, count + BOX.n_cells)
    else:
        content = re.sub(rb"(?<![.\d])123(?![.\d])", b"%d" % count, content)
    path.write_bytes(content)
    with capped(), pytest.raises(InputError, match=name) as refusal:
        read_cloud(path)
    assert "memory" not in str(refusal.value).replace(str(path), "")


@pytest.mark.parametrize("name", CLOUDS | MESHES)
def test_damaged_bytes_never_crash_a_reader(make, capfd, name):
    path = make(name)
    content, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*random.integers(500, size=12), *random.integers(len(content), size=12)]:
        path.write_bytes(content[:place] + random.bytes(4) + content[place + 4 :])
        try:
            assert read_cloud(path).points.shape[1:] == (3,)
        except InputError as error:
            assert name in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_past_the_limit_is_refused(make, monkeypatch, name):
    monkeypatch.setattr(checks, "MAX_POINTS", 122)
    with pytest.raises(InputError, match="limit of 122"):
        read_cloud(make(name))


def test_columns_are_only_for_tables(make):
    with pytest.raises(InputError, match="only to text tables"):
        read_cloud(make("big.ply"), ["1", "2", "3"])


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [
        ("scan.e57", "pye57", "pye57"),
        ("format6.laz", "lazrs", "lazrs"),
        ("binary_compressed.pcd", "lzf", "python-neo-lzf"),
    ],
)
def test_a_missing_library_is_named_and_other_formats_need_none(make, name, module, package):
    script = (
        f"import sys; sys.modules[{module!r}] = None; from spheroid.core.io.clouds import read_cloud\n"
        "for path in sys.argv[1:]: print(len(read_cloud(path).points))"
    )
    command = [sys.executable, "-c", script, make("format6.las"), make("binary.pcd"), path := make(name)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.split() == ["123", "123"]
    assert f"InputFileError: {path}: needs the package {package}," in result.stderr


def test_tables_and_ply_need_no_slow_import(make):
    script = "import sys; from spheroid.core.io.clouds import read_cloud; [*map(read_cloud, sys.argv[1:])]"
    command = [
        sys.executable,
        "-c",
        f"{script}; print(*sys.modules)",
        make("scan.pts"),
        make("binary-box.ply"),
    ]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"laspy", "pye57", "pypcd4", "scipy", "torch", "trimesh", "vtkmodules"} & set(modules)


def test_real_files_match_their_manifest_and_a_peer(data):
    for entry in json.loads((data / "clouds/manifest.json").read_text()):
        path = data / "clouds" / entry["file"]
        if "stripped" in path.name or "finite_points" not in entry:
            continue
        cloud = read_cloud(path)
        if "Sampled" in " ".join(cloud.notes):
            mesh = trimesh.load_mesh(path, process=False)
            np.testing.assert_allclose(cloud.points.mean(axis=0), mesh.centroid, atol=mesh.scale / 1000)
        else:
            assert np.isfinite(cloud.points).all(axis=1).sum() == entry["finite_points"], path.name


def test_a_ply_without_its_header_says_how_to_read_it(data, tmp_path):
    stripped = data / "clouds/bun000_header_stripped.ply"
    with pytest.raises(InputError, match=r"no PLY header.*\.xyz"):
        read_cloud(stripped)
    (tmp_path / "bunny.xyz").write_bytes(stripped.read_bytes())
    bunny = pv.read(data / "clouds/bun000.ply").points
    np.testing.assert_allclose(read_cloud(tmp_path / "bunny.xyz").points, bunny, atol=1e-7)
