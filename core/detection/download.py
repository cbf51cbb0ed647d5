"""Downloading models from the Hugging Face Hub, with progress and cancelling."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from io import StringIO
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download
from tqdm import tqdm  # type: ignore[import-untyped]

from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.progress import Progress

DINOV2 = "facebook/dinov2-small"

_REVISIONS = {
    DEFAULT_MODEL: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
_WEIGHTS, _WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
_REPORT_SECONDS = 0.1
_CLEAN_UP_SECONDS = 0.5
_CHUNK_BYTES = 64 * 1024
_HUB_CONSTANTS_LOCK = Lock()


def model_folder(model: str, progress: Progress) -> Path:
    """Return the folder `model` if there is one, and otherwise that of the Hub's detector of this name."""
    with suppress(OSError, RuntimeError):  # A name need not be a valid path.
        folder = Path(model).expanduser()
        if model and folder.is_dir():
            return folder
        if folder.is_file():
            raise InputError(f"{model}: is a file. Give the folder that holds the model's config.json.")
    try:
        return download_model(model, progress, ("config.json", "preprocessor_config.json"))
    except errors.HFValidationError as error:
        raise InputError(f"{model!r} is neither a folder nor a model name like {DEFAULT_MODEL}.") from error


def download_model(model: str, progress: Progress, extra_files: tuple[str, ...] = ()) -> Path:
    """Return the cache folder with a Hub model's safetensors weights and `extra_files`.

    They are downloaded only if they are not all there. Raising from `progress` stops the transfer.
    """
    fetch = partial(_fetch_files, model, extra_files)
    with silenced("huggingface_hub"):
        with suppress(errors.LocalEntryNotFoundError):
            return fetch(local_files_only=True)
        return _download_on_thread(fetch, model, progress)


@contextmanager
def silenced(library: str) -> Iterator[None]:
    """Suppress a library's log messages, and all warnings, within the block."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _fetch_files(model: str, extra_files: tuple[str, ...], **hub_options: Any) -> Path:
    """Fetch `extra_files` and the safetensors, whole or sharded, and return their folder.

    Files are requested by name, so that no pickle or code is ever downloaded.
    """

    def fetch(name: str) -> Path:
        return Path(hf_hub_download(model, name, revision=_REVISIONS.get(model), **hub_options))

    for name in extra_files:
        fetch(name)
    try:
        return fetch(_WEIGHTS).parent
    except errors.EntryNotFoundError as missing:
        try:
            index = fetch(_WEIGHTS_INDEX)
        except errors.EntryNotFoundError:
            raise missing from None
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            if not shard.endswith(".safetensors"):
                raise missing from None
            fetch(shard)
        return index.parent


def _download_on_thread(fetch: Callable[..., Path], model: str, progress: Progress) -> Path:
    """Run `fetch` on a background thread, so that `progress` is called, and can cancel, even in a stall."""
    result: Future[Path] = Future()
    cancelled, latest = Event(), (0.0, f"Downloading {model}")

    class ProgressHook(tqdm):  # type: ignore[misc]
        """A hidden progress bar, which the Hub's client updates after each chunk."""

        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            # Some versions of the client pass a `name`, which tqdm refuses.
            super().__init__(total=total, initial=initial, file=StringIO(), disable=False)

        def update(self, n: float = 1) -> None:
            nonlocal latest
            if cancelled.is_set():
                raise CancelledError
            super().update(n)
            if (self.total or 0) > 1e6:  # Small files would fill the bar before the weights begin.
                amount = f"{self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB"
                latest = min(self.n / self.total, 1), f"Downloading {model}: {amount}"

    def run() -> None:
        try:
            with _cancellable_transfers():
                result.set_result(fetch(tqdm_class=ProgressHook))
        except Exception as error:  # The client's transports raise types with no common base.
            result.set_exception(error)

    progress(*latest)
    thread = Thread(target=run, daemon=True)
    thread.start()
    try:
        while not wait([result], timeout=_REPORT_SECONDS).done:
            progress(*latest)
    finally:
        cancelled.set()
        thread.join(_CLEAN_UP_SECONDS)  # Lets the client remove its partial file before the process exits.
    if error := result.exception():
        raise InputError(f"The model {model} cannot be downloaded: {_describe_failure(error)}.") from error
    return result.result()


@contextmanager
def _cancellable_transfers() -> Iterator[None]:
    """Make the Hub's client download over plain HTTP, in small chunks, within the block.

    An exception from the progress bar ends an HTTP transfer at the next chunk, by default of 10 MB. Xet
    ignores it, and has no public way to cancel. The Hub serves every file both ways.
    """
    with _HUB_CONSTANTS_LOCK:
        saved = constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE
        constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = True, _CHUNK_BYTES
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = saved


def _describe_failure(error: BaseException) -> str:
    """Return why a download failed, as a clause for the user."""
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case errors.GatedRepoError():
            return "it is gated. Accept its terms on the Hugging Face Hub, then run `hf auth login`"
        case errors.RepositoryNotFoundError():
            return "there is no such folder, and no public model of that name on the Hugging Face Hub"
        case errors.RemoteEntryNotFoundError():
            return f"it has no {error.response.url.path.rpartition('/')[2]}"
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError():
            return (
                f"the Hugging Face Hub answered {error.response.status_code} {error.response.reason_phrase}"
            )
        case OSError(strerror=str(reason)):
            return f"{reason}: {error.filename}" if error.filename else reason
    reason = str(error).partition("\n")[0] or type(error).__name__
    return f"the connection to the Hugging Face Hub failed ({reason}). Only the first use needs the network"
