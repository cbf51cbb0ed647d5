"""Exporting pictures of the current workspace, to a file or the clipboard."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from PIL import Image
from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPoint, QTimer
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QApplication

from spheroid.gui.export import tasks
from spheroid.gui.export.dialog import ExportDialog, Offer
from spheroid.gui.export.document import (
    FORMATS,
    PIXELS,
    ExportRequest,
    Film,
    Orbit,
    Screenshot,
    Subject,
    formats_for,
)
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.camera import Size
from spheroid.gui.model.exports import Animation, Export, View
from spheroid.gui.model.palette import LIGHT
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets import dialogs, theme

_CLIPBOARD_SIDE = 1600
_PREVIEW_DELAY_MS = 150


class Exporter:
    """Its subjects are the workspace as it was when this was made."""

    def __init__(self, workspace: Workspace[Any]) -> None:
        self._workspace, self._shell = workspace, workspace.shell
        self._document = document = workspace.document.snapshot()
        view, window = self._shell.view, self._shell.window
        self._aspect = view.width() / view.height() if view.isVisible() else 1.6
        scene: list[tuple[Offer, Callable[[Size], Subject]]] = [
            (Offer("3-D view", PIXELS, self._aspect), lambda _: document),
            (Offer("Orbit", formats_for(Orbit), self._aspect), lambda _: Orbit(document)),
        ]
        exports = workspace.exports()
        own = [self._offer_of(export) for export in exports]
        if any(isinstance(export, View) for export in exports):
            del scene[0]
        whole = Offer("Whole window", PIXELS, window.width() / window.height(), is_window=True)
        offers = [*own, *scene] if workspace.strip_fills else [*scene, *own]
        offers.append((whole, self._screenshot))
        self._offers = sorted(offers, key=lambda pair: pair[0].is_gif)

    def ask(self) -> None:
        dialog = ExportDialog(self._shell.window, [offer for offer, _ in self._offers])
        pause = QTimer(dialog)
        pause.setSingleShot(True)
        pause.setInterval(_PREVIEW_DELAY_MS)
        pause.timeout.connect(partial(self._preview, dialog))
        dialog.changed.connect(pause.start)
        pause.start()
        is_accepted = dialogs.run(dialog)
        pause.stop()
        self._shell.render_worker.withdraw("preview")
        if not is_accepted:
            return
        order, offer, chosen = self._order(dialog, dialog.pixels), dialog.offer, dialog.format.currentText()
        if dialog.is_for_clipboard:
            self._copy(order)
            return
        word = "view" if offer.title == "3-D view" else re.sub(r"\W+", "-", offer.title.lower()).strip("-")
        ending, formats = f"-{word}{FORMATS[chosen][0]}", {chosen: FORMATS[chosen]}
        if path := self._workspace.ask_to_save("Export Picture", ending, formats):
            self._shell.save_in_background(path, partial(tasks.save, order, path), self._shell.render_worker)

    def copy(self) -> None:
        """What is on show, in the window's colours."""
        offer, subject = self._offers[0]
        size = offer.size(_CLIPBOARD_SIDE)
        self._copy(ExportRequest(subject(size), size, theme.palette()))

    def _offer_of(self, export: Export) -> tuple[Offer, Callable[[Size], Subject]]:
        if isinstance(export, View):
            return Offer(export.title, PIXELS, self._aspect), lambda _: export.document
        if not isinstance(export, Animation):
            return Offer(export.title, formats_for(type(export)), export.aspect), lambda _: export
        frames = cache(export.frames)
        offer = Offer(export.title, formats_for(Film), export.aspect or self._aspect)
        return offer, lambda _: Film(frames(), export.seconds_each, self._document)

    def _order(self, dialog: ExportDialog, size: Size) -> ExportRequest:
        subject = self._offers[dialog.what.currentIndex()][1](size)
        return ExportRequest(
            subject, size, theme.palette() if dialog.is_themed else LIGHT, dialog.is_transparent
        )

    def _preview(self, dialog: ExportDialog) -> None:
        preview, (width, height) = dialog.preview, dialog.pixels
        zoom = min(preview.width() / width, preview.height() / height) * preview.devicePixelRatioF()
        order = self._order(dialog, (max(round(zoom * width), 16), max(round(zoom * height), 16)))
        if isinstance(film := order.subject, Film):
            order = replace(order, subject=replace(film, frames=film.frames[-1:]))
        task = partial(tasks.draw, order)
        self._shell.render_worker.submit(
            Job("", task, preview.show_picture, preview.show_message, channel="preview")
        )

    def _copy(self, order: ExportRequest) -> None:
        def take(picture: Image.Image) -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setImage(ImageQt(picture).copy())
            self._shell.status.show_text(f"Copied a picture of {picture.width} × {picture.height} pixels")

        task = partial(tasks.draw, order)
        self._shell.render_worker.submit(
            Job("Drawing the picture", task, take, self._shell.banner.show_error)
        )

    def _screenshot(self, size: Size) -> Screenshot:
        window, view = self._shell.window, self._shell.view
        zoom = max(size[0] / window.width(), size[1] / window.height())
        image = QImage(*size, QImage.Format.Format_RGBX8888)
        image.setDevicePixelRatio(zoom)
        window.render(image)
        corner, pixels = view.mapTo(window, QPoint()), image.constBits()
        box = (round(zoom * each) for each in (corner.x(), corner.y(), view.width(), view.height()))
        left, top, width, height = box
        picture = Image.frombytes(
            "RGB", size, pixels.asstring(image.sizeInBytes()) if pixels else b"", "raw", "RGBX"
        )
        return Screenshot(
            picture, self._document if view.isVisible() else None, (left, top, width, height), zoom
        )
