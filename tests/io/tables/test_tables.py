import csv
import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spheroid.core.errors import InputError
from spheroid.core.io import checks
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.columns import AmbiguousColumnsError, ColumnChoiceError, choose_columns, stack
from spheroid.core.io.logs import read_log, write_samples
from spheroid.core.io.tables import read_table
from spheroid.core.io.tables.layout import Layout

POINTS = np.random.default_rng(0).normal(0, 900, (40, 3)).round(2)


def rows(template, points=POINTS):
    """A line for each point. `i` counts rows, `t` is a time, and `n` a colour or an intensity."""
    fields = [
        {"x": x, "y": y, "z": z, "i": i, "t": 5 + i / 8, "n": i * 37 % 11}
        for i, (x, y, z) in enumerate(points)
    ]
    return "".join(template.format(**row) + "\n" for row in fields)


PLAIN = rows("{x},{y},{z}")


@pytest.fixture
def save(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


SAME_POINTS = {
    "commas": PLAIN,
    "tabs": rows("{x}\t{y}\t{z}"),
    "aligned": rows("  {x:10} {y:10} {z:10} "),
    "tabs and spaces": rows("{x} {y}\t{z}"),
    "decimal commas": "x;y;z\n" + rows("{x};{y};{z}").replace(".", ","),
    "decimal commas between spaces": rows("{x} {y} {z}").replace(".", ","),
    "quoted decimal commas": rows('"{x}","{y}","{z}"').replace(".", ","),
    "thousands commas": rows('"{x:,}","{y:,}","{z:,}"'),
    "thousands points": rows("{x:,};{y:,};{z:,}").translate(str.maketrans(",.", ".,")),
    "thousands spaces": rows("{x:,};{y:,};{z:,}").translate(str.maketrans(",.", "\xa0,")),
    "Windows": "\ufeffz,y,x\r\n" + rows("{z},{y},{x}\r"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "Latin-1 header": ("z (µm),y (µm),x (µm)\n" + rows("{z},{y},{x}")).encode("latin-1"),
    "minus signs": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "title and empty rows": "Scan 3, 12 May\n\n,,\nZ,X,Y\n\n" + rows("{z},{x},{y}\n,,") + "Done.\n",
    "prose that has three words": "Sample readings follow\n" + rows("{x} {y} {z}"),
    "settings like rows": "origin,1,2,3\nname,z,y,x\n" + rows("P{i},{z},{y},{x}"),
    "totals": "t,x,y,z\n" + rows("{t},{x},{y},{z}") + "Mean,1,2,3\n",
    "comments": "# z y x\n#7,7,7\n" + rows("{z},{y},{x} # kept"),
    "CloudCompare": "//X Y Z R G B Nx Ny Nz\n" + rows("{x} {y} {z} {n} 0 0 0 0 1"),
    "units between spaces": "Z (mm) Y (mm) X (mm)\n" + rows("{z} {y} {x}"),
    "units in cells": "z y x\n" + rows("{z} mm {y} mm {x} mm"),
    "units row": "id,z,y,x\n-,m,m,m\n" + rows("{i},{z},{y},{x}"),
    "line breaks in cells": '"Z\n(m)","Y\n(m)","X\n(m)",note\n' + rows('{z},{y},{x},"a,\nb"'),
    "stray quotes": "x,y,z,note\n" + rows('{x},{y},{z},"6 inch'),
    "survey": "Point,Northing,Easting,Elevation,Code\n" + rows("{i},{y},{x},{z},old oak"),
    "pandas": ",0,1,2\n" + rows("{i},{x},{y},{z}"),
    "pandas without its index": "0,1,2\n" + PLAIN,
    "R": '"z" "y" "x"\n' + rows('"{i}" {z} {y} {x}'),
    "time first": rows("{t},{x},{y},{z}"),
    "time last": rows("{x},{y},{z},{t}"),
    "index within": rows("{x},{i},{y},{z}"),
    "dates": "time z y x\n" + rows("2024-05-12 10:00:{i:02} {z} {y} {x}"),
    "serial monitor": "10:00:00.000 -> z,y,x\n" + rows("10:00:{i:02}.123 -> {z},{y},{x}"),
    "bracketed times": rows("[2024-05-12 10:00:{i:02}.123] {x} {y} {z}"),
    "bare times": rows("10:00:{i:02}\t{x},{y},{z}"),
    "UTF-16": PLAIN.encode("utf-16"),
    "line noise": b"\0\xfe\x01\x81\x02" * 8 + b"\n" + PLAIN.encode(),
    "rows in square brackets": "Points:=[\n" + rows("[{x}, {y}, {z}], ") + "]\n",
    "a nested list": "points = np.array([" + rows("    [{x}, {y}, {z}],").strip(" ,\n") + "], dtype=float32)",
    "NumPy's print": str(POINTS),
    "rows in braces": "{" + rows(" {{{x}, {y}, {z}}},").strip(",\n") + "};",
    "a label and a tuple": rows("Magnetometer (uT): ({x}, {y}, {z})"),
    "totals under names": "name,x,y,z\n" + rows("P{i},{x},{y},{z}") + 'Total,1,2,3\n"Std. dev",4,5,6\n',
    "a log of averages": rows("avg,{x},{y},{z}"),
    "Python tuples": rows("({x}, {y}, {z})"),
    "one label": "Ready\n" + rows("Mag: {x}, {y}, {z}"),
    "a label a value": rows("Z: {z}  Y: {y}  X: {x}  uT"),
    "Arduino plotter": rows("mz:{z},my:{y},mx:{x}"),
    "Markdown": "| z | y | x |\n|---|---|---|\n" + rows("| {z} | {y} | {x} |"),
    "cut and merged lines": "4,5\n" + PLAIN + "1,2,34,5,6\n7,8",
    "repeated header": "x,y,z\n"
    + rows("{x},{y},{z}", POINTS[:9])
    + "x,y,z\n"
    + rows("{x},{y},{z}", POINTS[9:]),
    "ParaView": "Points:0,Points:1,Points:2,Curvature\n" + rows("{x},{y},{z},{x}"),
    "long preface": "A line of prose.\n" * 900 + PLAIN,
    "title with numbers": "Scan of May 3, 2024, 12\n" + PLAIN,
    "titles of two words": "Mag Z Mag Y Mag X\n" + rows("{z} {y} {x}"),
    "header after a lead-in": "# Columns: z, y, x\n" + rows("{z},{y},{x}"),
    "closing semicolons": rows("{x},{y},{z};"),
    "padded by a logger": PLAIN + "\0" * 4096,
    "colours": rows("{x},{y},{z},{n},255,0"),
    "intensity and normals": rows("{x},{y},{z},{n},0.6,0,-0.8"),
}


@pytest.mark.parametrize("form", SAME_POINTS)
def test_ordinary_ways_of_saving_give_the_same_points(save, form):
    np.testing.assert_array_equal(read_cloud(save(SAME_POINTS[form])).points, POINTS)


@pytest.mark.parametrize(
    "template", ["{x} {y} {z} 0.{n}", "{x} {y} {z} {z} {x} {y}", "{i} {x} {y} {z} {n}", "{t} {x} {y} {z}"]
)
def test_a_scan_starts_with_its_coordinates(save, template):
    ordered = POINTS[POINTS[:, 0].argsort()]
    np.testing.assert_array_equal(read_cloud(save(rows(template, ordered), "scan.XYZ")).points, ordered)


def test_a_raster_is_not_mistaken_for_time(save):
    grid = np.array([(x / 2, y / 2, x * y % 7 / 3) for y in range(8) for x in range(20)])
    np.testing.assert_array_equal(read_cloud(save(rows("{x} {y} {z} {n}", grid), "grid.asc")).points, grid)


def test_pts_counts_are_checked(save):
    scan = "40\n" + rows("{x} {y} {z} -{n} 1 2 3")
    assert len(read_cloud(save(scan + scan, "two.pts")).points) == 80
    with pytest.raises(InputError, match="declares 80 points"):
        read_cloud(save((scan + scan)[:-300], "cut.pts"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n", "no table of numbers"),
        ("Dear diary,\nnothing today.\n", "no table of numbers"),
        ("1," * 20_000, "no table of numbers"),
        (np.random.default_rng(0).bytes(5000), r"unknown binary format.*\.ply.*\.xlsx"),
        (b"\0\0\0\1Bud1" + bytes(6000), "unknown binary format"),
        (rows("{x},{y}"), "no three columns"),
        ("t,x,y,z,w\n" + rows("{t},{x},{y},,{z}"), "no three columns"),
        ("time,a,b\n" + rows("{t},{x},{y}"), "no three columns"),
        ("x,y,nx,ny,nz\n" + rows("{x},{y},0,0,1"), "no three columns"),
        ("Lat,Lon,Alt\n" + PLAIN, "not lengths"),
        (rows("{t},{y},{z},{n}"), "1,2,3 or 2,3,4"),
        ("x (m),y (m),z (mm)\n" + PLAIN, "different units"),
        ("1,234\t5,678\t987\n" * 9, "decimals or thousands"),
        ("1.234;567;9.876\n765;4.321;12\n" * 9, "decimals or thousands"),
        (PLAIN + rows("~{x},{y},{z}", POINTS[:9]), "9 cells of column 1 .* line 41"),
        (rows("{x} {y} {z}") + rows("3 {i} {i} {i}"), "more than one table"),
        ("x,y,z\n" + PLAIN + "z,y,x\n" + PLAIN, "change their order at line 42"),
        (rows("Acc: {z},{y},{x}\nMag: {x},{y},{z}"), "mixes rows labelled 'Acc' and 'Mag'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(save, text, cause):
    with pytest.raises(InputError, match=rf"table\.csv: .*{cause}"):
        read_cloud(save(text))


def test_ambiguity_lists_the_candidates(save):
    path = save("Offsets x, y, z: 1.5, 2.5, 3.5,\n" + rows("{z}, {x}, {y}, {x}, {y}, {z}"))
    with pytest.raises(AmbiguousColumnsError, match=r"1,2,3 or 4,5,6.*--columns") as caught:
        read_cloud(path)
    candidates = pickle.loads(pickle.dumps(caught.value)).candidates  # It crosses to the window's process.
    np.testing.assert_array_equal(read_cloud(path, candidates[1]).points, POINTS)


def test_columns_are_requested_by_name_or_number(save):
    path = save("note,Across (m),Along (m),Depth (m)\n" + rows("ok,{z},{y},{x}"))
    np.testing.assert_array_equal(read_cloud(path, ["depth", " Along (m)", "2"]).points, POINTS)
    for columns, cause in [("1,2,3", "no column of numbers '1'"), ("2,2,3", "twice"), ("2,3", "three")]:
        with pytest.raises(InputError, match=cause):
            read_cloud(path, columns.split(","))


def test_missing_and_skipped_rows_are_accounted_for(save):
    cloud = read_cloud(save("Title\nx,y,z\n" + PLAIN + "1,,3\n#N/A,2,3\n1,2,inf\n1,2,3..4\nreset\n"))
    assert np.isnan(cloud.points[40:]).all() and len(cloud.points) == 44
    assert cloud.notes == (
        "Used columns 1 (x), 2 (y), 3 (z) of 44 rows.",
        "Skipped 2 lines that are not part of the table, first line 1: 'Title'.",
        "Cells of column 3 (z) that are no number: 1, first in line 46: '1,2,3..4'.",
    )


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        (rows("Raw:1,2,{n},4,5,6,{x},{y},{z}\nUni:1,2,3,4,5,6,7,8,9") + "Cal1:1,2,3\n", "0.1 uT"),
        (rows("Acc: {z},{y},{x}\nMag: {x},{y},{z}"), ""),
        (rows("Acc: {z},{y},{x} Mag: {x},{y},{z}"), ""),
        (rows("Acc X: 1 Y: 2 Z: 3 Mag X: {x} Y: {y} Z: {z}"), ""),
        ("Gyro,,,Mag,,\nx,y,z,x,y,z\n,,,mG,mG,mG\n" + rows("{z},{x},{y},{x},{y},{z}"), "mG"),
        ("gyro_x,mag_x_uT,gyro_y,mag_y_uT,gyro_z,mag_z_uT\n" + rows("1,{x},2,{y},3,{z}"), "uT"),
    ],
    ids=["MotionCal", "alternate rows", "two labels", "labelled axes", "three-row header", "interleaved"],
)
def test_the_preferred_sensor_is_found_with_its_unit(save, text, unit):
    columns = choose_columns(read_table(save(text, "log"), label="mag"), prefer="^m")
    np.testing.assert_array_equal(stack(columns), POINTS)
    assert {column.unit for column in columns} == {unit}


@pytest.mark.parametrize(("header", "ending"), [("", ""), (",mag_z", ",")])
def test_another_sensor_is_not_taken_for_one_that_lacks_an_axis(save, header, ending):
    path = save(f"ax,ay,az,mag_x,mag_y{header}\n" + rows("{z},{y},{x},{x},{y}" + ending))
    with pytest.raises(AmbiguousColumnsError) as refusal:
        read_log(path)
    assert refusal.value.candidates == (("1", "2", "3"), ("4", "5"))
    assert read_log(path, sensor="accelerometer").columns == (1, 2, 3)


@pytest.mark.parametrize("template", ["{x},{y},{z},", "{x};{y};{z}", 'P{i} {x} {y} "{z}"', "Raw:{x},{y},{z}"])
def test_the_bulk_of_a_long_table_is_not_parsed_in_python(save, monkeypatch, template):
    calls, parse = [], Layout.parse
    monkeypatch.setattr(Layout, "parse", lambda self, line: calls.append(line) or parse(self, line))
    text = rows(template).replace(".", "," if ";" in template else ".") * 500
    table = read_table(save(f"Title\n{text}reset\n{text}"))
    np.testing.assert_array_equal(stack(table.columns), np.tile(POINTS, (1000, 1)))
    assert [line.number for line in table.first_skipped] == [1, 20_002]
    assert len(calls) < len(table) / 8


def test_a_total_far_down_a_table_is_no_point(save):
    points = read_cloud(
        save("name x y z\n" + rows("P{i} {x} {y} {z}") * 100 + "TOTAL: 1 2 3\nSum 1 2 3\n")
    ).points
    np.testing.assert_array_equal(points, np.tile(POINTS, (100, 1)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    ("unit", "read"), [("µT", "\N{GREEK SMALL LETTER MU}T"), ("m/s²", "m/s2"), ("°", "°")]
)
@pytest.mark.parametrize("count", [2, 9000])
def test_the_unit_is_kept_in_every_encoding(save, encoding, unit, read, count):
    points = np.resize(POINTS, (count, 3))
    text = f"x ({unit})\ty ({unit})\tz ({unit})\r\n" + rows("{x}\t{y}\t{z}\r", points)
    log = read_log(save(text.encode(encoding)))
    np.testing.assert_array_equal(log.samples, points)
    assert log.unit == read


@pytest.mark.filterwarnings("error")
def test_huge_values_are_read_without_a_warning(save):
    points = np.sign(POINTS) * 1.7e308
    path = save(rows("{x},{y},{z}", points))
    np.testing.assert_array_equal(read_log(path).samples, points)
    np.testing.assert_array_equal(read_cloud(path).points, points)


def test_errors_keep_their_fields_across_processes(save):
    path = save("x (m),y (m),z (mm)\n" + PLAIN)
    with pytest.raises(ColumnChoiceError) as caught:
        read_cloud(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.path, str(error)) == (ColumnChoiceError, path, str(caught.value))
    assert "different units" in error.cause and "--columns" not in error.cause and "--columns" in error.advice


def test_samples_are_written_only_as_csv(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_samples(tmp_path / "samples.json", POINTS)
    assert not list(tmp_path.iterdir())


def test_a_table_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(checks, "MAX_POINTS", 39)
    with pytest.raises(InputError, match="limit of 39 lines"):
        read_table(save(PLAIN))


@given(
    points=st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 3), min_size=1, max_size=12),
    order=st.permutations(["x", "y", "z", "time", "note"]),
    delimiter=st.sampled_from(",;\t |"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    title=st.sampled_from(["", "Run 7\n", "rate,50\n\n"]),
)
def test_what_the_csv_module_writes_is_read_exactly(
    tmp_path_factory, points, order, delimiter, mark, quoting, ending, title
):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, order, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writeheader()
    for index, point in enumerate(points):
        cells = (f"{value:.17e}".replace(".", mark) for value in point)
        writer.writerow({**dict(zip("xyz", cells, strict=True)), "time": index, "note": 'a "b", c'})
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((title + stream.getvalue()).encode())
    np.testing.assert_array_equal(read_cloud(path).points, points)


@given(st.lists(st.tuples(st.integers(0, 40), st.text('abc xyz:=,;"#()\t-', max_size=30)), max_size=5))
def test_lines_without_numbers_never_change_the_points(tmp_path_factory, noise):
    lines = ["x,y,z", *PLAIN.splitlines()]
    for place, text in noise:
        lines.insert(place + 1, text)
    path = tmp_path_factory.getbasetemp() / "noisy.csv"
    path.write_text("\n".join(lines))
    np.testing.assert_array_equal(read_cloud(path).points, POINTS)


def test_real_logs_have_the_rows_and_columns_of_their_manifest(data):
    unnamed = []
    for entry in json.loads((data / "magnetometer/manifest.json").read_text()):
        table = read_table(data / "magnetometer" / entry["file"])
        assert len(table) == entry["rows"], entry["file"]
        try:
            assert [column.number for column in choose_columns(table, prefer="mag", planar=True)] == entry[
                "columns"
            ]
        except AmbiguousColumnsError as error:
            assert tuple(map(str, entry["columns"])) in error.candidates
            unnamed.append(entry["file"])
    assert unnamed == ["jrem_icm20948_serial_OUTPUT", "hobbeshunter_imu.csv"]


@pytest.mark.parametrize(
    "text",
    [
        "Rate: 50\n" + rows("ACC,{z},{y},{x}\nMAG,{x},{y},{z}"),
        "time;sensor;x;y;z\n"
        + rows("{t};gyro;1;2;3\n{t};acc;{z};{y};{x}\n{t};mag;{x};{y};{z}").replace(".", ","),
        rows("A {z} {y} {x} {n}\n" * 9 + "M {x} {y} {z}"),
        rows('{z},{y},{x},"TYPE_ACCELEROMETER"\n{x},{y},{z},"TYPE_MAGNETIC_FIELD"'),
        rows("$ACC,{z},{y},{x}") * 300 + rows("$MAG,{x},{y},{z}"),
        rows("mag,{z},{y},{x}\nmag_uncalibrated,{x},{y},{z}"),
        rows("BARO,{z},{y},{x}\nMAG,{x},{y},{z}").replace("MAG", "mag", 3).replace("-", "\N{MINUS SIGN}"),
        rows("Acc: {z},{y},{x}\n" * 6 + "Mag: {x},{y},{z}"),
    ],
    ids=[
        "first cell",
        "after a time",
        "letters",
        "last cell",
        "one after the other",
        "raw wins",
        "unknown sensor",
        "rare label",
    ],
)
def test_sensors_that_take_turns_by_row_are_not_mixed(save, text):
    np.testing.assert_array_equal(read_log(save(text)).samples, POINTS)


def test_another_sensor_is_read_on_request(save):
    for text in (rows("ACC,{x},{y},{z}\nMAG,{z},{y},{x}"), "mx,my,mz,ax,ay,az\n" + rows("1,2,3,{x},{y},{z}")):
        np.testing.assert_array_equal(read_log(save(text), sensor="accelerometer").samples, POINTS)
    path = save(rows("MAG1,{z},{y},{x}\nMAG2,{x},{y},{z}"))
    with pytest.raises(InputError, match=r"mag1, mag2.*--sensor"):
        read_log(path)
    log = read_log(path, sensor="mag2")
    np.testing.assert_array_equal(log.samples, POINTS)
    assert log.notes[1] == "Read the rows marked 'MAG2', and skipped 40 others."


def test_classes_of_points_are_not_sensors(save):
    text = "".join(
        f"{line},{'ABG'[i % 3]},{('magenta', 'access')[i % 2]}\n" for i, line in enumerate(PLAIN.split())
    )
    np.testing.assert_array_equal(read_cloud(save(text)).points, POINTS)


def test_one_small_number_anywhere_settles_the_decimal_mark(save):
    doubtful = "11.177;-3.204;45.000\n12.001;-4.100;44.250\n" * 2000
    with pytest.raises(InputError, match="decimals or thousands"):
        read_table(save(doubtful))
    assert stack(read_table(save(doubtful + "0.125;1.000;2.000\n")).columns)[0].tolist() == [
        11.177,
        -3.204,
        45,
    ]


def test_a_steady_third_axis_is_no_clock(save):
    sweep = np.column_stack([POINTS[:, :2], np.linspace(-1, 1, 40)])
    assert read_log(save(rows("{x},{y},{z}", sweep))).columns == (1, 2, 3)
    log = read_log(save(rows("{t},{x},{y}")))
    assert (log.columns, log.time[8], log.time_unit) == ((2, 3), 1, "")
