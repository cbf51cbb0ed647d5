"""The process that trains a detector. It is not the worker, which stays free for the user's other work."""

import signal
import traceback
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_bool
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from spheroid.core.detection import gldl
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.training.document.dataset import Material

if TYPE_CHECKING:
    from spheroid.core.detection.gldl.data import Pixels

Mode = Literal["new", "overwrite", "resume"]


@dataclass(frozen=True)
class Request:
    material: Material
    folder: Path
    options: gldl.TrainOptions
    with_empty: bool = False
    """Panoramas with no boxes are learnt as background."""
    mode: Mode = "new"

    @property
    def images(self) -> dict[Path, Sequence[Box]]:
        """In an order that does not depend on how they were opened, so that a training can be resumed."""
        images = self.material.images
        return {path: images[path] for path in sorted(images) if self.with_empty or images[path]}


@dataclass(frozen=True)
class Stopped:
    failure: str = ""
    """Why, unless the user asked for it."""


Message = gldl.Report | gldl.Summary | Stopped


def serve_training(pipe: Connection, unwanted: c_bool) -> None:
    """Train once, sending each report and then the outcome. It stops if the window has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is for the window to answer.

    def report(news: gldl.Report) -> None:
        try:
            pipe.send(news)
        except ConnectionError:
            unwanted.value = True
        if unwanted.value:
            raise CancelledError

    with suppress(EOFError, ConnectionError):
        pipe.send(_outcome(pipe.recv(), report))


def _outcome(request: Request, report: gldl.Reporter) -> Message | None:
    from spheroid.core.detection.gldl.data import read_for_training
    from spheroid.resources.example_panorama import example_panorama

    material = request.material

    def read(path: Path, width: int) -> "Pixels":
        if material.is_example:
            return example_panorama()
        return read_for_training(path, width, material.fovs[path])

    try:
        return gldl.train(
            request.images,
            request.folder,
            request.options,
            report,
            overwrite=request.mode == "overwrite",
            resume=request.mode == "resume",
            read=read,
        )
    except CancelledError:
        return Stopped()
    except InputError as error:
        return Stopped(str(error))
    except Exception as error:
        traceback.print_exc()
        return Stopped(f"Unexpected {type(error).__name__}: {error}")
