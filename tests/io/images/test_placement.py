import pickle

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from spheroid.core.errors import InputError
from spheroid.core.io.images import UnknownFieldOfViewError, parse_fov, read_panorama


@pytest.fixture
def whole():
    """One pixel a degree, and no pixel black."""
    rows, columns = np.mgrid[:180, :360]
    return np.dstack([128 + 100 * np.sin(np.radians(columns)), rows, np.full_like(rows, 200)]).astype(
        np.uint8
    )


def gpano(left, top, width, height, full=(360, 180), elements=False, projection="equirectangular"):
    values = {
        "ProjectionType": projection,
        "CroppedAreaLeftPixels": left,
        "CroppedAreaTopPixels": top,
        "CroppedAreaImageWidthPixels": width,
        "CroppedAreaImageHeightPixels": height,
        "FullPanoWidthPixels": full[0],
        "FullPanoHeightPixels": full[1],
    }
    form = "<GPano:{0}>{1}</GPano:{0}>" if elements else " GPano:{0}='{1}'"
    body = "\n".join(form.format(*item) for item in values.items())
    start = "<rdf:Description xmlns:GPano='http://ns.google.com/photos/1.0/panorama/'"
    return (f"{start}>{body}</rdf:Description>" if elements else f"{start}{body}/>").encode()


def save(path, pixels, xmp):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode())
    ways = {".png": {"pnginfo": text}, ".tif": {"tiffinfo": {700: xmp}}}
    Image.fromarray(pixels).save(path, **ways.get(path.suffix, {"xmp": xmp, "quality": 100}))
    return path


def cut_out(whole, left, top, width, height):
    """The part, and the whole with all else black."""
    where = np.ix_(range(top, top + height), np.arange(left, left + width) % 360)
    expected = np.zeros_like(whole)
    expected[where] = whole[where]
    return whole[where], expected


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize(
    "area", [(30, 20, 100, 70), (300, 90, 120, 60), (0, 50, 360, 130), (90, 0, 360, 180)]
)
def test_gpano_places_a_cropped_panorama(name, area, whole, tmp_path):
    part, expected = cut_out(whole, *area)
    path = save(tmp_path / name, part, gpano(*area, elements=name == "a.png"))
    np.testing.assert_allclose(read_panorama(path), expected.astype(int), atol=8)


@pytest.mark.parametrize(
    "xmp",
    [gpano(0, 600, 3600, 600, full=(3600, 1800)), gpano(0, 0, 360, 60, full=(360, 60))],
    ids=["resized since", "full height is the strip's"],
)
def test_gpano_as_other_programs_leave_it(xmp, whole, tmp_path):
    part, expected = cut_out(whole, 0, 60, 360, 60)
    assert np.array_equal(read_panorama(save(tmp_path / "a.png", part, xmp)), expected)


@pytest.mark.parametrize(
    "xmp",
    [
        b"",
        gpano(0, 0, 360, 180),
        gpano(0, 170, 100, 70),
        gpano(0, 0, 100, 70, (0, 0)),
        gpano("nan", 0, 100, 70),
    ],
    ids=["none", "cropped since", "past the pole", "zero", "no number"],
)
def test_without_sound_metadata_the_field_of_view_is_asked_for(xmp, whole, tmp_path):
    part, expected = cut_out(whole, 130, 55, 100, 70)
    path = save(tmp_path / "a.png", part, xmp)
    with pytest.raises(UnknownFieldOfViewError, match=r"a\.png") as caught:
        read_panorama(path)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.width, copy.height) == (str(caught.value), 100, 70)
    assert np.array_equal(read_panorama(path, (100,)), expected)


def test_a_stated_field_of_view_comes_first(whole, tmp_path):
    path = save(tmp_path / "a.png", whole, gpano(0, 0, 360, 180, projection="cylindrical"))
    with pytest.raises(InputError, match="cylindrical"):
        read_panorama(path)
    lit = read_panorama(path, (180, 30)).any(-1)
    assert lit.shape == (360, 720)
    assert lit[150:210, 180:540].all()
    assert lit.sum() == 60 * 360


def test_a_field_of_view_that_would_pass_the_poles(whole, tmp_path):
    with pytest.raises(InputError, match="360° high"):
        read_panorama(save(tmp_path / "a.png", whole[:, :180], b""), (360,))


def test_a_narrow_image_does_not_make_an_endless_sphere(whole, tmp_path):
    assert read_panorama(save(tmp_path / "a.png", whole, b""), (1,)).shape == (8192, 16384, 3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("area", [(0, 0, 360, 180), (280, 40, 160, 120)])
def test_a_reduced_read_shows_the_same(name, area, whole, tmp_path):
    part, expected = cut_out(whole, *area)
    found = read_panorama(save(tmp_path / name, part, gpano(*area)), max_width=90)
    np.testing.assert_allclose(found, np.array(Image.fromarray(expected).reduce(4)).astype(int), atol=8)


@pytest.mark.parametrize(
    "text", ["200x90", " 200 X 90 ", "200°×90°", "200, 90", "200,90", "200 90", "200,0x90,0"]
)
def test_fields_of_view_as_typed(text):
    assert parse_fov(text) == (200, 90)


@pytest.mark.parametrize("text", ["", "wide", "0", "361", "200x181", "nan", "1x2x3", "-90", "65,5"])
def test_bad_fields_of_view(text):
    with pytest.raises(InputError, match="field of view"):
        parse_fov(text)
