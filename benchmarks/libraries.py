"""What Spheroid's own Muon and download code gain over torch's and huggingface_hub's, as a Markdown table.

It takes about half a minute, and needs no network: the download is from a throttled local server.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import torch

from spheroid.core.errors import CancelledError

REPEATS = 9
FILE_BYTES, BYTES_PER_SECOND = 25_000_000, 2_000_000
CANCEL_AFTER_SECONDS = 1.0


def training_step_seconds() -> list[float]:
    """Return the median time of the tiny network's forward, backward and Muon step: own, then torch's."""
    from spheroid.core.detection.gldl.network import SphericalRetinaNet
    from spheroid.core.detection.gldl.optimizer import ConvMuon

    network = SphericalRetinaNet("tiny", 5, 512).to(memory_format=torch.channels_last)
    kernels = [each for each in network.parameters() if each.ndim == 4 and each.shape[1] > 3]
    kernels = [each for each in kernels if each is not network.output.weight]
    matrices = [each.detach().flatten(1).clone() for each in kernels]  # torch's Muon takes only matrices.
    for matrix in matrices:
        matrix.grad = torch.randn_like(matrix)
    images = 255 * torch.rand(4, 3, 256, 512)
    seconds: dict[Any, list[float]] = {ConvMuon(kernels): [], torch.optim.Muon(matrices): []}
    for _ in range(REPEATS):
        for optimizer, times in seconds.items():
            start = time.perf_counter()
            network.zero_grad()
            torch.cat(network(images), -1).square().mean().backward()
            optimizer.step()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds.values()]


class ThrottledHub(BaseHTTPRequestHandler):
    """Answers every request as the Hub does for one large file."""

    def do_HEAD(self) -> None:
        self.send_response(200)
        for name, value in ("X-Repo-Commit", "a" * 40), ("ETag", "b" * 64), ("Content-Length", FILE_BYTES):
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        with suppress(ConnectionError):
            for _ in range(100 * FILE_BYTES // BYTES_PER_SECOND):
                self.wfile.write(bytes(BYTES_PER_SECOND // 100))
                time.sleep(0.01)

    def log_message(self, *_: Any) -> None:
        pass


def cancelling_delay(download: Callable[[Callable[..., None]], object]) -> float:
    """Return the seconds from a request to cancel until `download`, which is given a callback, stops."""
    requested = time.perf_counter() + CANCEL_AFTER_SECONDS

    def callback(*_: object) -> None:
        if time.perf_counter() > requested:
            raise CancelledError

    with suppress(CancelledError):
        download(callback)
    return time.perf_counter() - requested


def cancelling_seconds() -> list[float]:
    """Return how long cancelling a download takes: with `download_model`, then with `hf_hub_download`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), ThrottledHub)
    Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as cache:
        # huggingface_hub reads these when it is first imported.
        os.environ.update(
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}", HF_HOME=cache, HF_HUB_CACHE=cache
        )
        os.environ.update(HF_HUB_DISABLE_IMPLICIT_TOKEN="1", HF_HUB_DISABLE_TELEMETRY="1")
        from huggingface_hub import hf_hub_download
        from tqdm import tqdm

        from spheroid.core.detection.download import download_model

        def with_library(callback: Callable[..., None]) -> None:
            bar = type("Bar", (tqdm,), {"update": callback, "display": lambda *_, **__: None})
            hf_hub_download("test/library", "model.safetensors", tqdm_class=bar)

        return [
            cancelling_delay(lambda callback: download_model("test/own", callback)),
            cancelling_delay(with_library),
        ]


def main() -> None:
    rows = {
        f"Cancelling a download at {BYTES_PER_SECOND / 1e6:g} MB/s": cancelling_seconds(),
        f"A training step of `tiny` on the CPU, {torch.get_num_threads()} threads": training_step_seconds(),
    }
    print("| Seconds | Spheroid's code | The library's |\n|---|---|---|")
    for name, (own, library) in rows.items():
        print(f"| {name} | {own:.2f} | {library:.2f} |")


if __name__ == "__main__":
    main()
