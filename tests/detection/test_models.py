import hashlib
import json
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch

from spheroid.core.detection import DetectOptions, detect, download, load_detector
from spheroid.core.detection.api import load_pretrained
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.progress import silent

CPU = torch.device("cpu")


@pytest.fixture
def hub(tiny_model, tmp_path, monkeypatch):
    """A local stand-in for the Hub that holds the model "test/tiny", and an empty cache."""
    state = SimpleNamespace(asked=[], status=None, flowing=threading.Event(), xet=False, delay=0, sent=0)
    state.files = {path.name: path.read_bytes() for path in tiny_model.iterdir()}
    state.cache, state.ended = tmp_path / "cache", threading.Event()
    state.flowing.set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            state.asked.append(name)
            if state.status == "hang up":
                return None
            content = state.files.get(name) if self.path.startswith("/test/tiny/") else None
            self.send_response(state.status or (404 if content is None else 200))
            if content is None:
                self.send_header("X-Error-Code", "EntryNotFound" if "tiny" in self.path else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("Content-Length", str(len(content or b"")))
            if state.xet and name == "model.safetensors":
                self.send_header("X-Xet-Hash", "b" * 64)
                self.send_header("X-Xet-Refresh-Route", f"{place['endpoint']}/xet-token")
            self.end_headers()
            return content

        def do_GET(self):
            content = self.do_HEAD() or b""
            is_large = len(content) > 10**7
            with suppress(ConnectionError):
                for start in range(0, len(content), 10**5):
                    if is_large and start + 10**5 >= len(content):
                        state.flowing.wait(20)
                    self.wfile.write(content[start : start + 10**5])
                    state.sent = start
                    threading.Event().wait(state.delay)
            if is_large:
                state.ended.set()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    place = {
        "endpoint": f"http://127.0.0.1:{server.server_port}",
        "cache_dir": state.cache,
        "token": False,
    }
    monkeypatch.setattr(
        download, "hf_hub_download", lambda *a, **k: huggingface_hub.hf_hub_download(*a, **k, **place)
    )
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    yield state
    state.flowing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def model_copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_downloads_once_quietly_then_needs_no_network(hub, capfd):
    capfd.readouterr()
    load_detector("test/tiny", "cpu")
    assert set(hub.asked) == {"config.json", "preprocessor_config.json", "model.safetensors"}
    hub.asked.clear()
    load_detector("test/tiny", "cpu")
    assert hub.asked == []
    assert capfd.readouterr() == ("", "")


def test_a_stalled_download_reports_its_bytes_and_can_be_cancelled_and_repeated(hub):
    hub.files["model.safetensors"] = bytes(25 * 10**6)
    hub.flowing.clear()
    reports = []

    def cancel_midway(share, message):
        reports.append((share, message))
        if share > 0:
            raise CancelledError

    with pytest.raises(CancelledError):
        download.model_folder("test/tiny", cancel_midway)
    share, message = reports[-1]
    assert 0 < share < 1
    assert message.endswith(f"{share * 25:.0f} of 25 MB")
    hub.flowing.set()
    assert (download.model_folder("test/tiny", silent) / "model.safetensors").stat().st_size == 25 * 10**6


@pytest.mark.parametrize("xet", [False, True], ids=["HTTP", "Xet"])
def test_cancelling_ends_the_transfer_and_leaves_no_partial_file(hub, xet, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", False)
    weights = hub.files["model.safetensors"] = np.random.default_rng(0).bytes(25 * 10**6)
    hub.xet, hub.delay = xet, 0.02

    def cancel_midway(fraction, message):
        if fraction > 0:
            raise CancelledError

    with pytest.raises(CancelledError):
        download.model_folder("test/tiny", cancel_midway)
    assert hub.ended.wait(20)
    assert hub.sent < 8 * 10**6
    assert not [*hub.cache.rglob("*.incomplete"), *hub.cache.rglob("model.safetensors")]
    hub.delay = 0
    assert (download.model_folder("test/tiny", silent) / "model.safetensors").read_bytes() == weights
    assert not huggingface_hub.constants.HF_HUB_DISABLE_XET


def test_a_model_too_large_for_the_gpu_is_named(tiny_model, out_of_memory, monkeypatch):
    def move(*arguments, **options):
        raise out_of_memory

    monkeypatch.setattr("transformers.YolosForObjectDetection.to", move)
    with pytest.raises(InputError, match="too little free memory"):
        load_detector(str(tiny_model))


def test_weights_in_shards(hub):
    hub.files["part.safetensors"] = hub.files.pop("model.safetensors")
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": {"a": "part.safetensors"}}).encode()
    assert (download.model_folder("test/tiny", silent) / "part.safetensors").is_file()


def test_pickled_weights_are_never_fetched(hub):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    for _ in range(2):
        with pytest.raises(InputError, match=r"has no model\.safetensors"):
            load_detector("test/tiny")
    assert "pytorch_model.bin" not in hub.asked


@pytest.mark.parametrize(
    ("model", "status", "cause"),
    [
        ("test/other", None, "no public model of that name"),
        ("test/tiny", 503, "answered 503"),
        ("test/tiny", "hang up", "connection to the Hugging Face Hub failed"),
        ("./no/such/folder", None, "neither a folder nor a model name"),
        ("", None, "neither a folder nor a model name"),
    ],
)
def test_a_failed_download_names_its_cause(model, status, cause, hub, capfd):
    hub.status = status
    capfd.readouterr()
    with pytest.raises(InputError, match=cause):
        load_detector(model)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "cannot be loaded"),
        (lambda folder: edit_json(folder / "config.json", model_type="vit"), "not an object detector"),
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=2), "weights lack"),
    ],
)
def test_a_damaged_model_names_its_fault(damage, cause, model_copy):
    damage(model_copy)
    with pytest.raises(InputError, match=cause):
        load_detector(str(model_copy))


def test_unused_class_numbers_are_left_out(model_copy):
    picture = torch.zeros((1, 128, 128, 3), dtype=torch.uint8)
    assert len(load_pretrained(str(model_copy), CPU)(picture)[0].scores)
    edit_json(model_copy / "config.json", id2label={"0": "N/A", "1": "N/A"})
    assert not len(load_pretrained(str(model_copy), CPU)(picture)[0].scores)


def test_classes_keep_their_names_past_a_gap(model_copy):
    pictures = torch.randint(256, (8, 128, 128, 3), generator=torch.Generator().manual_seed(0)).byte()
    dogs = sum(int(found.classes.sum()) for found in load_pretrained(str(model_copy), CPU)(pictures))
    edit_json(model_copy / "config.json", id2label={"0": "N/A", "1": "dog"})
    network = load_pretrained(str(model_copy), CPU)
    assert (
        [network.labels[index] for found in network(pictures) for index in found.classes]
        == ["dog"] * dogs
        != []
    )


def test_code_in_a_model_is_never_run(model_copy):
    (model_copy / "own.py").write_text(f"open({str(model_copy / 'ran')!r}, 'w')")
    edit_json(model_copy / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(InputError, match="custom code"):
        load_detector(str(model_copy))
    assert not (model_copy / "ran").exists()


def test_boxes_are_those_of_transformers_own_pipeline(model_copy):
    from PIL import Image
    from transformers import pipeline

    edit_json(model_copy / "preprocessor_config.json", size={"height": 128, "width": 128})
    picture = np.random.default_rng(0).integers(256, size=(300, 500, 3), dtype=np.uint8)
    network = load_pretrained(str(model_copy), CPU)
    [found] = network(torch.from_numpy(picture)[None])
    expected = pipeline("object-detection", str(model_copy), device="cpu")(
        Image.fromarray(picture), threshold=0.05
    )
    expected.sort(key=lambda item: item["score"])
    order = found.scores.argsort()
    assert expected
    assert [network.labels[index] for index in found.classes[order]] == [item["label"] for item in expected]
    np.testing.assert_allclose(found.scores[order], [item["score"] for item in expected], atol=1e-4)
    edges = [list(item["box"].values()) for item in expected]
    np.testing.assert_allclose(found.boxes[order].numpy() * [500, 300, 500, 300], edges, atol=1.01)


def test_rt_detr_with_its_fixed_input_size(tmp_path):
    import transformers as hf

    torch.manual_seed(0)
    backbone = hf.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1], out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(
        backbone_config=backbone,
        **dict.fromkeys(["d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 32),
        encoder_in_channels=[8, 8, 8],
        decoder_in_channels=[32, 32, 32],
        decoder_layers=1,
        num_queries=10,
        initializer_bias_prior_prob=0.5,
        anchor_image_size=[64, 64],
        id2label={0: "cat"},
    )
    hf.RTDetrForObjectDetection(config).save_pretrained(tmp_path)
    hf.RTDetrImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    image = np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8)
    detector = load_detector(str(tmp_path))
    assert detector.find(image, "preview", silent).score_thresh == 0.5
    found = detect(image, detector, DetectOptions(min_score=0))
    assert {box.label for box in found} == {"cat"}
