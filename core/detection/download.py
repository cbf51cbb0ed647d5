"""Turning a model's name into a folder on this computer, by downloading it if need be."""

import json
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from io import StringIO
from pathlib import Path
from threading import Event, Thread
from typing import Any

from huggingface_hub import errors, hf_hub_download
from tqdm import tqdm  # type: ignore[import-untyped]

from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.progress import Progress

_REVISIONS = {DEFAULT_MODEL: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"}
_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS, _WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
_REPORT_SECONDS = 0.1


def model_folder(model: str, progress: Progress) -> Path:
    """The folder `model`, or else the cached copy of that Hub model. Only a first use needs the network."""
    with suppress(OSError, RuntimeError):  # A name need not be a valid path.
        folder = Path(model).expanduser()
        if model and folder.is_dir():
            return folder
        if folder.is_file():
            raise InputError(f"{model}: is a file. Give the folder that holds the model's config.json.")
    try:
        with quiet("huggingface_hub"):
            with suppress(errors.LocalEntryNotFoundError):
                return _fetch(model, local_files_only=True)
            return _Download(model).follow(progress)
    except errors.HFValidationError as error:
        raise InputError(f"{model!r} is neither a folder nor a model name like {DEFAULT_MODEL}.") from error


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Keeps a library's log and warnings, which are meant for developers, from the user."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _fetch(model: str, **how: Any) -> Path:
    """Asks for the settings and the safetensors by name, so that no pickle or code is ever fetched."""

    def get(name: str) -> Path:
        return Path(hf_hub_download(model, name, revision=_REVISIONS.get(model), **how))

    folders = [get(name).parent for name in _SETTINGS]
    try:
        get(_WEIGHTS)
    except errors.EntryNotFoundError as missing:
        try:
            index = get(_WEIGHTS_INDEX)
        except errors.EntryNotFoundError:
            raise missing from None
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            if not shard.endswith(".safetensors"):
                raise missing from None
            get(shard)
    return folders[0]


class _Download:
    """Runs on a thread of its own, so that the caller can report and cancel while the network stalls."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._bytes = (0.0, 0.0)
        self._stopped = Event()
        self._folder: Future[Path] = Future()

    def follow(self, progress: Progress) -> Path:
        progress(0, f"Downloading {self._model}")
        Thread(target=self._run, daemon=True).start()
        try:
            while not wait([self._folder], timeout=_REPORT_SECONDS).done:
                done, total = self._bytes
                amount = f": {done / 1e6:.0f} of {total / 1e6:.0f} MB" if total else ""
                progress(min(done / total, 1) if total else 0, f"Downloading {self._model}{amount}")
        finally:
            self._stopped.set()
        if error := self._folder.exception():
            raise InputError(f"The model {self._model} cannot be downloaded: {_cause(error)}.") from error
        return self._folder.result()

    def _run(self) -> None:
        download = self

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings | {"file": StringIO(), "disable": False})

            def update(self, n: float = 1) -> None:
                if download._stopped.is_set():
                    raise CancelledError
                super().update(n)
                if (self.total or 0) > 1e6:  # The settings would fill the bar before the weights begin.
                    download._bytes = max(download._bytes, (self.n, self.total), key=lambda b: b[::-1])

        try:
            self._folder.set_result(_fetch(self._model, tqdm_class=Bar))
        except Exception as error:  # The client's transports raise types with no common base.
            self._folder.set_exception(error)


def _cause(error: BaseException) -> str:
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
