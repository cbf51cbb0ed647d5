import json
from pathlib import Path

import pytest
from PIL import Image

from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box


@pytest.fixture
def run(spheroid, tmp_path, monkeypatch):
    """Evaluates files in two folders. Each maps an image to the longitude of its one box."""
    monkeypatch.chdir(tmp_path)

    def evaluate(truth, predictions, *options):
        for name, images in ("true", truth), ("found", predictions):
            Path(name).mkdir(exist_ok=True)
            boxes = {Path(name, file): [Box(lon, 20, 30, 30, label="[red]")] for file, lon in images.items()}
            write_boxes(Path(name, "boxes.json"), boxes)
        return spheroid("evaluate", "true/boxes.json", "found/boxes.json", *options)

    return evaluate


def test_json_table_and_plot(run):
    # A shift of a fifth of the width leaves an IoU of about 0.68.
    status, out, err = run({"a.jpg": 178}, {"a.jpg": -176}, "--json", "--plot", "curves.png")
    scores = json.loads(out)
    assert (status, err) == (0, "")
    assert [scores[key] for key in ("ap", "ap50", "ap75")] == pytest.approx([0.4, 1, 0])
    assert scores["per_class"]["[red]"]["precision50"] == [1] * len(scores["recall"])
    with Image.open("curves.png") as plot:
        assert len(plot.getcolors(10**6)) > 10
    assert run({"a.jpg": 178}, {"a.jpg": -176})[1].split()[6:10] == ["[red]", "0.400", "1.000", "0.000"]


@pytest.mark.parametrize(
    ("truth", "predictions"),
    [
        ({"a.jpg": 0, "b.jpg": 90}, {"/far/away/B.JPG": 90, "x/a.jpg": 0}),
        ({"d\u00eda.jpg": 0, "b.jpg": 90}, {"di\u0301a.jpg": 0, "b.jpg": 90}),
        ({"mon/a.jpg": 0, "tue/a.jpg": 90}, {"/far/tue/a.jpg": 90, "/far/mon/a.jpg": 0}),
        ({"a.jpg": 0, "tue/a.jpg": 90}, {"tue/a.jpg": 90, "a.jpg": 0}),
        ({"a.jpg": 0, "tue/a.jpg": 90}, {"../true/tue/a.jpg": 90, "../true/a.jpg": 0}),
        ({"1/image/0.jpg": 0, "2/image/0.jpg": 90}, {"x/2/image/0.jpg": 90, "x/1/image/0.jpg": 0}),
    ],
)
def test_images_pair_by_name_then_by_more_of_the_path(truth, predictions, run):
    _, out, err = run(truth, predictions, "--json")
    assert (json.loads(out)["ap"], err) == (1, "")


@pytest.mark.parametrize("centre", [[90, 45], [-1.0, 0.5]])
def test_bare_coco_results_take_their_images_and_classes_from_the_truth(centre, spheroid, tmp_path):
    box = {"category_id": 4, "bbox": [*centre, 20, 30, 10]}
    truth = {
        "images": [{"id": 7, "file_name": "mon/a.jpg"}, {"id": 3, "file_name": "tue/a.jpg"}],
        "annotations": [box | {"image_id": 7}, box | {"image_id": 3}],
        "categories": [{"id": 4, "name": "lamp"}],
    }
    (tmp_path / "run").mkdir()
    files = tmp_path / "truth.json", tmp_path / "run" / "results.json"
    for file, content in zip(files, (truth, [box | {"image_id": 3, "score": 0.9}]), strict=True):
        file.write_text(json.dumps(content))
    _, out, err = spheroid("evaluate", *files, "--json")
    assert (json.loads(out)["per_class"]["lamp"]["ap"], err) == (pytest.approx(51 / 101), "")


def test_the_plot_does_not_replace_a_listed_image(run, tmp_path):
    (tmp_path / "a.png").write_text("a panorama")
    assert "is an input" in run({"../a.png": 0}, {"a.png": 0}, "--plot", "a.png")[2]


def test_drawn_boxes_and_detections_in_one_file_all_count_with_a_warning(spheroid, tmp_path):
    path = tmp_path / "boxes.json"
    write_boxes(path, {tmp_path / "a.jpg": [Box(0, 0, 9, 9), Box(90, 0, 9, 9, score=0.5)]})
    scores = json.loads(spheroid("evaluate", path, path, "--json")[1])
    assert (scores["truths"], scores["predictions"], scores["ap"]) == (2, 2, 1)
    assert "1 detection beside" in scores["warnings"][0] and "1 drawn box beside" in scores["warnings"][1]


def test_images_on_one_side_only_are_reported(run):
    _, out, err = run({"a.jpg": 0, "b.jpg": 0}, {"a.jpg": 0, "c.jpg": 0}, "--json")
    assert json.loads(out)["ap"] == pytest.approx(51 / 101)
    assert "b.jpg" in err
    assert "c.jpg" in err


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "cause"),
    [
        ({"a.jpg": 0}, {"b.jpg": 0}, [], "no image in common"),
        ({"mon/a.jpg": 0, "tue/a.jpg": 0}, {"a.jpg": 0}, [], "do not tell which"),
        ({"mon/a.jpg": 0, "tue/a.jpg": 0}, {"mon/a.jpg": 0, "wed/a.jpg": 0}, [], "do not tell which"),
        ({}, {"a.jpg": 0}, [], "no true box"),
        ({"a.jpg": 0}, {"a.jpg": 0}, ["--plot", "true/boxes.json"], "is an input"),
        ({"a.png": 0}, {"a.png": 0}, ["--plot", "curves.csv"], "must end in"),
        ({"a.jpg": 0}, {"a.jpg": 0}, ["--max-detections", 0], "at least 1"),
    ],
)
def test_what_cannot_be_scored_is_an_error(truth, predictions, options, cause, run):
    status, out, err = run(truth, predictions, *options)
    assert (status, out) == (1, "")
    assert cause in err


@pytest.mark.parametrize("format", ["360indoor", "pandora", "sph2pob"])
def test_truth_may_have_any_format(format, run, spheroid):
    run({"a.jpg": 10, "b.jpg": 90}, {"a.jpg": 10, "b.jpg": 90})
    spheroid("convert", "true/boxes.json", "other", "--to", format)
    assert json.loads(spheroid("evaluate", "other", "found/boxes.json", "--json")[1])["ap"] == 1
