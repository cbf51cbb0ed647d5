import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from spheroid.core.errors import InputError
from spheroid.core.io.images import find_panoramas, read_panorama


@pytest.fixture
def pixels():
    rows, columns = np.mgrid[:32, :64]
    return np.stack([4 * columns, 8 * rows, np.full_like(rows, 90)], axis=-1).astype(np.uint8)


def png(width, height, depth=8, colour=2, rows=b""):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


def radiance(rgbe, run_length=True):
    height, width, _ = rgbe.shape
    header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {height} +X {width}\n".encode()
    if not run_length:
        return header + rgbe.tobytes()
    rows = (b"".join(bytes([width]) + channel.tobytes() for channel in row.T) for row in rgbe)
    return header + b"".join(bytes([2, 2, 0, width]) + row for row in rows)


@pytest.fixture
def rgbe():
    """Grey of radiance 1, but for a red top row that is far brighter."""
    values = np.full((8, 16, 4), (128, 128, 128, 129), dtype=np.uint8)
    values[0] = 255, 0, 0, 160
    return values


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.tiff", "a.webp", "a.JPG", "é 全景.jpeg"])
def test_formats(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name, **{} if "tif" in name.lower() else {"quality": 100})
    found = read_panorama(tmp_path / name)
    assert found.dtype == np.uint8
    assert found.flags.writeable
    np.testing.assert_allclose(found, pixels.astype(int), atol=12)


def test_content_counts_for_more_than_the_suffix(pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / "a.jpg", format="PNG")
    assert np.array_equal(read_panorama(tmp_path / "a.jpg"), pixels)


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [("a.png", "u1", 1), ("a.png", "<u2", 257), ("a.tif", ">u2", 257), ("a.tif", "i4", 257)],
)
def test_grey_of_any_depth(name, dtype, scale, pixels, tmp_path):
    Image.fromarray((pixels[..., 0].astype(int) * scale).astype(dtype)).save(tmp_path / name)
    assert np.array_equal(read_panorama(tmp_path / name), pixels[..., [0, 0, 0]])


def test_sixteen_bit_colour(pixels, tmp_path):
    rows = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in pixels)
    (tmp_path / "a.png").write_bytes(png(64, 32, depth=16, rows=rows))
    assert np.array_equal(read_panorama(tmp_path / "a.png"), pixels)


def test_transparent_pixels_are_black(pixels, tmp_path):
    alpha = np.full((32, 64, 1), 255, dtype=np.uint8)
    alpha[20:] = 0
    Image.fromarray(np.dstack([pixels, alpha])).save(tmp_path / "a.png")
    assert np.array_equal(read_panorama(tmp_path / "a.png"), pixels * (alpha > 0))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.webp"])
@pytest.mark.parametrize(
    ("orientation", "mirrored", "quarter_turns"),
    [(1, 0, 0), (2, 1, 0), (3, 0, 2), (4, 1, 2), (5, 1, 1), (6, 0, 1), (7, 1, 3), (8, 0, 3)],
)
def test_exif_orientation(name, orientation, mirrored, quarter_turns, pixels, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.rot90(np.fliplr(pixels) if mirrored else pixels, quarter_turns)
    Image.fromarray(stored).save(tmp_path / name, exif=exif)
    np.testing.assert_allclose(read_panorama(tmp_path / name), pixels.astype(int), atol=20)


def test_an_exif_tag_of_the_wrong_type_does_no_harm(pixels, tmp_path):
    upside_down = struct.pack("<HHII", 0x0112, 3, 1, 3)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + upside_down + resolution_as_text + bytes(4)
    Image.fromarray(np.rot90(pixels, 2)).save(tmp_path / "a.jpg", exif=exif)
    np.testing.assert_allclose(read_panorama(tmp_path / "a.jpg"), pixels.astype(int), atol=20)


@pytest.mark.parametrize("run_length", [True, False])
@pytest.mark.parametrize("stops", [-20, 0, 20])
def test_radiance_is_upright_and_exposed_for_its_median(run_length, stops, rgbe, tmp_path):
    rgbe[..., 3] = rgbe[..., 3].astype(int) + stops
    (tmp_path / "a.hdr").write_bytes(radiance(rgbe, run_length))
    found = read_panorama(tmp_path / "a.hdr")
    assert (found[0] == (255, 0, 0)).all()
    assert (found[1:] == round(255 * 0.2 ** (1 / 2.2))).all()


def test_real_radiance_resembles_its_jpeg(data):
    names = "brown_photostudio_02_1k.hdr", "brown_photostudio_02.jpg"
    assert np.corrcoef([read_panorama(data / "panoramas" / name).ravel() for name in names])[0, 1] > 0.9


def test_float_tiff_with_holes(tmp_path):
    light = np.full((8, 16), 40, dtype=np.float32)
    light[0, :3] = np.nan, np.inf, -1
    Image.fromarray(light).save(tmp_path / "a.tif")
    assert read_panorama(tmp_path / "a.tif")[0, :4, 0].tolist() == [0, 255, 0, 123]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"<html>Not found</html>", "not a readable JPEG"),
        (png(64, 32)[:45], "damaged"),
        (png(640, 480, rows=bytes(1921 * 480)), "640 x 480, which is not a full 360° panorama"),
        (png(16386, 8193), "limit is 16384 x 8192"),
        (png(60000, 30000), "limit is 16384 x 8192"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 30000 +X 60000\n", "limit is 16384 x 8192"),
        (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 0 +X 0\n", "0 x 0"),
        (b"#?RADIANCE\n", "gives no size"),
    ],
    ids=range(10),
)
def test_bad_files_name_their_fault(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.png: .*{cause}"):
        read_panorama(tmp_path / "bad.png")


@pytest.mark.parametrize("run_length", [True, False])
@pytest.mark.parametrize("lost", [1, 30, 300])
def test_radiance_that_is_cut_short(run_length, lost, rgbe, tmp_path, capfd):
    (tmp_path / "a.hdr").write_bytes(radiance(rgbe, run_length)[:-lost])
    with pytest.raises(InputError, match="damaged"):
        read_panorama(tmp_path / "a.hdr")
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error")
def test_the_largest_size_is_read_without_a_warning(tmp_path):
    (tmp_path / "a.png").write_bytes(png(16384, 8192, depth=1, colour=0, rows=bytes(2049 * 8192)))
    assert read_panorama(tmp_path / "a.png").shape == (8192, 16384, 3)


def test_folders_are_searched_in_order_for_visible_images(tmp_path):
    for name in ["b.JPG", "a.png", "._a.png", "notes.txt", "day 2/c.hdr", ".thumbs/d.jpg", "other/e.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    files, faults = find_panoramas([tmp_path, tmp_path / "a.png", tmp_path / "other", tmp_path / "gone.jpg"])
    assert files == [tmp_path / name for name in ["a.png", "b.JPG", "day 2/c.hdr", "gone.jpg"]]
    assert len(faults) == 1
    assert "other: the folder holds no" in faults[0]
