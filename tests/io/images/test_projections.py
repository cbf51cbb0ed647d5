"""Fisheye pictures and cube maps are named, and no stitched panorama is taken for one."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from spheroid.core.io.images import ProjectionError, UnknownFieldOfViewError, read_panorama

Y, X = np.mgrid[1:-1:256j, -1:1:512j]
LON, LAT = np.pi * X, np.pi / 2 * Y
FROM_TWO_LAMPS = np.degrees(np.arccos(abs(np.cos(LAT) * np.sin(LON))))


@pytest.fixture(scope="module", params=["generated", "real"])
def panoramas(request):
    if request.param == "generated":
        noise = np.random.default_rng(0).normal(size=(256, 512, 3))
        return [(130 + 1500 * ndimage.gaussian_filter(noise, (12, 12, 0), mode="wrap")).clip(30, 255)]
    files = sorted((request.getfixturevalue("data") / "panoramas").glob("*.jpg"))
    return [np.asarray(Image.open(file).resize((512, 256)), dtype=float) for file in files]


@pytest.fixture
def read(tmp_path):
    def save_and_read(pixels, fov=None):
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(tmp_path / "a.jpg", quality=85)
        return read_panorama(tmp_path / "a.jpg", fov)

    return save_and_read


def look(panorama, forward, right, up):
    lon, lat = np.arctan2(right, forward), np.arctan2(up, np.hypot(forward, right))
    return panorama[((0.5 - lat / np.pi) * 255).astype(int), ((lon / np.pi + 1) * 255.5).astype(int)]


def fisheye(panorama, facing=1, radius=1.0):
    """An equidistant lens of 195 degrees, whose image fades at its rim."""
    up, right = np.mgrid[1:-1:256j, -1:1:256j] / radius
    distance = np.hypot(up, right)
    angle = distance * np.radians(97.5)
    sideways = np.sin(angle) / distance
    seen = look(panorama, facing * np.cos(angle), facing * right * sideways, up * sideways)
    return seen * ((1 - distance) / 0.03).clip(0, 1)[..., None]


def dual(panorama, radius=1.0):
    return np.hstack([fisheye(panorama, facing, radius) for facing in (1, -1)])


FISHEYES = {
    "touching": dual,
    "apart": lambda panorama: dual(panorama, 0.94),
    "cropped": lambda panorama: dual(panorama, 1.08),
    "stacked": lambda panorama: dual(panorama).swapaxes(0, 1),
    "above a black strip": lambda panorama: np.pad(dual(panorama), ((0, 32), (0, 0), (0, 0))),
    "noisy corners": lambda panorama: dual(panorama) + np.random.default_rng(0).normal(20, 8, (256, 512, 3)),
    "at night": lambda panorama: dual(panorama * (LAT < 0.15)[..., None]),
}
MASKS = {
    "black": 0 * X,
    "dim": 0.1 + 0 * X,
    "night sky": LAT < 0,
    "black poles": abs(LAT) < 0.9,
    "nadir patch": LAT > -1,
    "vignette": (1 - X**2 - Y**2).clip(0),
    "dark towards the poles": np.cos(LAT) ** 2,
    "two pools of light": np.cos(np.radians(FROM_TWO_LAMPS)),
    "two round glows": (1 - (2 * abs(X) - 1) ** 2 - Y**2).clip(0),
    **{f"two caps of {radius}": radius > FROM_TWO_LAMPS for radius in (60, 70, 80, 88)},
}


@pytest.mark.parametrize("kind", FISHEYES)
def test_a_dual_fisheye_picture_is_named(kind, panoramas, read):
    for panorama in panoramas:
        with pytest.raises(ProjectionError, match=r"a\.jpg: .*dual-fisheye.*Stitch"):
            read(FISHEYES[kind](panorama))


@pytest.mark.parametrize("kind", MASKS)
def test_a_stitched_panorama_is_read_however_dark(kind, panoramas, read):
    for panorama in [*panoramas, np.full((256, 512, 3), 200)]:
        for shift in 0, 170:
            assert read(np.roll(panorama, shift, axis=1) * MASKS[kind][..., None]).shape == (256, 512, 3)


def test_only_stating_the_whole_sphere_overrides_the_fisheye_check(panoramas, read):
    assert read(dual(panoramas[0]), (360, 180)).shape == (256, 512, 3)
    with pytest.raises(ProjectionError):
        read(dual(panoramas[0]), (200,))


def test_a_single_fisheye_picture_is_named(panoramas, read):
    for margin in 0, 64:
        with pytest.raises(ProjectionError, match="circular fisheye"):
            read(np.pad(fisheye(panoramas[0]), ((0, 0), (margin, margin), (0, 0))))


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([".U..", "LFRB", ".D.."], "horizontal cross"),
        ([".U.", "LFR", ".D.", ".B."], "vertical cross"),
        (["RLUDFB"], "6x1 strip"),
        (list("RLUDFB"), "1x6 strip"),
        (["RLU", "DFB"], "3x2 grid"),
        (["LFR", "DBU"], "3x2 grid"),
    ],
)
def test_a_cube_map_is_named_with_its_layout(rows, name, panoramas, read):
    v, u = np.mgrid[1:-1:100j, -1:1:100j]
    one = np.ones_like(u)
    rays = {"F": (one, u, v), "R": (-u, one, v), "B": (-one, -u, v), "L": (u, -one, v)}
    rays |= {"U": (-v, u, one), "D": (v, u, -one)}
    for panorama in panoramas:
        faces = {face: look(panorama, *ray) for face, ray in rays.items()} | {".": np.zeros((100, 100, 3))}
        with pytest.raises(ProjectionError, match=f"cube map.*{name}"):
            read(np.vstack([np.hstack([faces[face] for face in row]) for row in rows]))


@pytest.mark.parametrize(("width", "height"), [(480, 80), (300, 200), (320, 240), (180, 240), (256, 256)])
def test_a_partial_panorama_in_the_shape_of_a_cube_map_asks_for_its_fov(width, height, panoramas, read):
    for panorama in panoramas:
        with pytest.raises(UnknownFieldOfViewError):
            read(panorama[128 - height // 2 : 128 + height // 2, :width])
