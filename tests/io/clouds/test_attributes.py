"""What readers give beside the points: colours, intensity, the mesh, the unit and the scanners."""

import laspy
import numpy as np
import pye57
import pypcd4
import pyproj
import pytest
import trimesh
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.clouds.ply import write_ply

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(1, 2, (40, 3)).round(3)
COLOURS = RNG.integers(0, 256, (40, 3)).astype(np.uint8)
INTENSITY = RNG.integers(0, 2000, 40).astype(np.float32)
RGB = ("red", "green", "blue")


def check_attributes(cloud):
    np.testing.assert_allclose(cloud.points, POINTS, atol=1e-6)
    np.testing.assert_array_equal(cloud.colours, COLOURS, strict=True)
    np.testing.assert_array_equal(cloud.intensity, INTENSITY, strict=True)


def las_data(point_format=3):
    data = laspy.create(point_format=point_format)
    data.header.scales = [0.001] * 3
    data.x, data.y, data.z = POINTS.T
    return data


@pytest.mark.parametrize("channels", [COLOURS, COLOURS / 255, COLOURS.astype(np.uint16) * 257])
def test_ply_colours_on_each_scale(tmp_path, channels):
    write_ply(
        tmp_path / "a.ply", POINTS, scalar_Intensity=INTENSITY, **dict(zip(RGB, channels.T, strict=True))
    )
    check_attributes(read_cloud(tmp_path / "a.ply"))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_packed_colours_and_viewpoint(tmp_path, encoding):
    packed = COLOURS.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    packed = packed if encoding == "ascii" else packed.view(np.float32)
    names, types = ("x", "y", "z", "rgb", "intensity"), (*[np.float32] * 3, packed.dtype.type, np.float32)
    cloud = pypcd4.PointCloud.from_points([*POINTS.T, packed, INTENSITY], names, types)
    cloud.metadata.viewpoint = (1, 2, 3, 1, 0, 0, 0)
    cloud.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    check_attributes(read := read_cloud(tmp_path / "a.pcd"))
    assert read.scanners.tolist() == [[1, 2, 3]] and not read.unit


@pytest.mark.parametrize(
    ("name", "point_format", "factor"), [("a.las", 2, 1), ("a.laz", 7, 257), ("a.laz", 10, 1)]
)
def test_las_colours_of_8_and_16_bits(tmp_path, name, point_format, factor):
    data = las_data(point_format)
    data.red, data.green, data.blue = COLOURS.T.astype(np.uint16) * factor
    data.intensity = INTENSITY
    data.write(tmp_path / name)
    check_attributes(read_cloud(tmp_path / name))


def test_unfilled_las_fields_are_no_attributes(tmp_path):
    las_data().write(tmp_path / "a.las")
    cloud = read_cloud(tmp_path / "a.las")
    assert (cloud.colours, cloud.intensity, cloud.mesh, cloud.scanners, cloud.unit) == (*[None] * 4, "")


@pytest.mark.parametrize(
    ("system", "unit", "note"),
    [
        ("EPSG:25832", "m", ""),
        ("EPSG:2263", "ftUS", ""),
        ("EPSG:2992+5703", "", "z is in m"),
        ("EPSG:4326", "", "longitude"),
        (None, "", ""),
    ],
)
def test_las_unit_from_wkt_after_the_points(tmp_path, system, unit, note):
    data = las_data(6)
    data.header.global_encoding.wkt = True
    data.evlrs = VLRList([WktCoordinateSystemVlr(pyproj.CRS(system).to_wkt("WKT1_GDAL") if system else "?")])
    data.write(tmp_path / "a.laz")
    cloud = read_cloud(tmp_path / "a.laz")
    assert cloud.unit == unit and note in "".join(cloud.notes) and bool(note) == bool(cloud.notes)


@pytest.mark.parametrize(
    ("keys", "unit"), [({3072: 2992}, "ft"), ({2048: 4269, 3072: 32767, 3076: 9003}, "ftUS")]
)
def test_las_unit_from_geotiff_keys(tmp_path, keys, unit):
    data, record = las_data(), GeoKeyDirectoryVlr()
    record.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    record.geo_keys_header.number_of_keys = len(keys)
    data.vlrs.append(record)
    data.write(tmp_path / "a.las")
    assert read_cloud(tmp_path / "a.las").unit == unit


def test_e57_scans_with_and_without_colours(tmp_path):
    plain = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), POINTS.T.copy(), strict=True))
    colours = dict(zip(("colorRed", "colorGreen", "colorBlue"), COLOURS.T.copy(), strict=True))
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(plain | colours | {"intensity": INTENSITY})
        file.write_scan_raw(plain, rotation=np.array([1.0, 0, 0, 0]), translation=np.array([5.0, 6, 7]))
    cloud = read_cloud(tmp_path / "a.e57")
    assert cloud.unit == "m" and cloud.scanners.tolist() == [[0, 0, 0], [5, 6, 7]]
    assert (cloud.colours[:40] == COLOURS).all() and (cloud.colours[40:] == 128).all()
    assert (cloud.intensity[:40] == INTENSITY).all() and np.isnan(cloud.intensity[40:]).all()


def test_ptx_with_short_rows_for_missing_points(tmp_path):
    header = "41\n1\n9 9 9\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 5 1\n0 0 0 0.5"
    np.savetxt(tmp_path / "a.ptx", np.c_[POINTS, INTENSITY, COLOURS], "%g", header=header, comments="")
    cloud = read_cloud(tmp_path / "a.ptx")
    assert cloud.scanners.tolist() == [[0, 0, 5]] and np.isnan(cloud.intensity[0])
    assert (cloud.colours[1:] == COLOURS).all() and (cloud.intensity[1:] == INTENSITY).all()


@pytest.mark.parametrize(
    ("name", "header", "unit"),
    [
        ("a.csv", "X (mm) Y (mm) Z (mm) Intensity R G B", "mm"),
        ("a.txt", "x[meters] y[meters] z[meters] intensity red green blue", "m"),
        ("a.txt", "x[uT] y[uT] z[uT] intensity red green blue", ""),
        ("a.pts", "40", ""),
    ],
)
def test_table_columns(tmp_path, name, header, unit):
    np.savetxt(tmp_path / name, np.c_[POINTS, INTENSITY, COLOURS], "%g", header=header, comments="")
    check_attributes(cloud := read_cloud(tmp_path / name))
    assert cloud.unit == unit


@pytest.mark.parametrize("suffix", ["ply", "stl", "obj", "off", "glb"])
def test_a_mesh_is_kept(tmp_path, suffix):
    box = trimesh.creation.box((1, 2, 3))
    box.visual.vertex_colors = np.where(box.vertices > 0, 255, 0).astype(np.uint8)
    box.export(tmp_path / f"a.{suffix}")
    cloud = read_cloud(tmp_path / f"a.{suffix}")
    assert cloud.mesh.area() == pytest.approx(22) and cloud.unit == ("m" if suffix == "glb" else "")
    if suffix in ("ply", "obj"):
        assert ((cloud.mesh_colours > 0) == (cloud.mesh.vertices > 0)).all()
        np.testing.assert_allclose(cloud.colours / 255, cloud.points / (1, 2, 3) + 0.5, atol=0.003)
