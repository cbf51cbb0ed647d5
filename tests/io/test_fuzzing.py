"""Our own parsers answer anything with a result or an InputError that names the file."""

import json
import math
from copy import deepcopy

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import FORMATS, read_dataset, write_dataset
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.logs import read_log
from spheroid.core.records.boxes import Box, Dataset

fuzzing = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just(10**400)
VALUES = SCALARS | st.lists(SCALARS, max_size=6) | st.dictionaries(st.text(max_size=4), SCALARS, max_size=2)
CELLS = [
    "1",
    "-2.5",
    "3,5",
    "1e3",
    "1e999",
    "nan",
    "",
    "x",
    "Y (µT)",
    "z",
    "time",
    '"',
    "#",
    "12:30:01",
    "mag:",
    "\0",
]
PLY_WORDS = [
    "element",
    "property",
    "list",
    "vertex",
    "face",
    "x",
    "y",
    "z",
    "vertex_indices",
    "uchar",
    "int",
    "float",
    "0",
    "3",
    "-1",
    "99999999999",
    "1.5",
]


def outcome(read, path):
    """The result, or None for a refusal in our own words rather than an exception that was dressed up."""
    try:
        return read(path)
    except InputError as error:
        assert path.name in str(error)
        assert not isinstance(error.__cause__, LookupError | TypeError | AttributeError | ArithmeticError)
        return None


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@fuzzing
@given(
    format=st.sampled_from([name for name, each in FORMATS.items() if each.suffix == ".json"]),
    value=VALUES,
    data=st.data(),
)
def test_any_value_anywhere_in_a_boxes_file(format, value, data, tmp_path):
    path, boxes = tmp_path / "room.json", [Box(-120, 40, 30, 20, 10, "lamp"), Box(10, 0, 5, 5, score=0.5)]
    content = deepcopy(FORMATS[format].write(Dataset({tmp_path / "room.jpg": boxes}), path).files[path])
    node, key = data.draw(st.sampled_from(list(places(content))))
    node[key] = value
    path.write_text(json.dumps(content))
    if dataset := outcome(read_dataset, path):
        assert all(math.isfinite(box.lon + box.roll) and 0 < box.fov_x < 180 for box in dataset.boxes)
        write_dataset(tmp_path / "copy.json", dataset)
        assert read_dataset(tmp_path / "copy.json").boxes == dataset.boxes


@fuzzing
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), max_size=6), max_size=5),
    separator=st.sampled_from([",", ";", "\t", " ", ", "]),
    place=st.integers(0, 12),
)
def test_any_rows_in_a_table(rows, separator, place, tmp_path):
    lines = [[f"{n}.25", f"{n * n % 7}.5", f"-{n % 3}.75"] for n in range(12)]
    lines[place:place] = rows
    path = tmp_path / "table.csv"
    path.write_text("\n".join(map(separator.join, lines)), encoding="utf-8")
    if cloud := outcome(read_cloud, path):
        assert cloud.points.shape[1] == 3 and len(cloud.points) <= len(lines)
    if log := outcome(read_log, path):
        assert len(log.samples) <= len(lines)


@fuzzing
@given(form=st.sampled_from(["ascii", "binary_little_endian"]), data=st.data())
def test_any_words_in_a_ply_file(form, data, tmp_path):
    header = "element vertex 3|property float x|property float y|property float z|element face 1"
    text = f"{header}|property list uchar int vertex_indices|end_header|0 0 0|1 0 0|0 1 0|3 0 1 2"
    lines = [line.split() for line in text.split("|")]
    for line in data.draw(st.lists(st.sampled_from(lines), min_size=1, max_size=2)):
        at = data.draw(st.integers(0, len(line)))
        line[at : at + 1] = data.draw(st.lists(st.sampled_from(PLY_WORDS), max_size=2))
    path = tmp_path / "mesh.ply"
    path.write_text(f"ply\nformat {form} 1.0\n" + "".join(" ".join(line) + "\n" for line in lines) + " " * 40)
    if cloud := outcome(read_cloud, path):
        assert cloud.points.shape[1] == 3
