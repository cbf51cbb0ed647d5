"""Exporting pictures of the current workspace, to a file or the clipboard."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from PIL import Image
from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPoint
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QApplication

from spheroid.gui.export import tasks
from spheroid.gui.export.dialog import ExportChoice, ExportDialog
from spheroid.gui.export.document import (
    FORMATS,
    PIXELS,
    ExportContent,
    ExportRequest,
    FrameSequence,
    Orbit,
    Screenshot,
    formats_for,
)
from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.camera import Size
from spheroid.gui.model.exports import Animation, Export, View
from spheroid.gui.model.palette import LIGHT
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets import dialogs, theme

_CLIPBOARD_SIDE = 1600
_PREVIEW_DELAY_MS = 150


class Exporter:
    """Exports pictures of a workspace as it was when the exporter was made."""

    def __init__(self, workspace: Workspace[Any]) -> None:
        self._workspace, self._shell = workspace, workspace.shell
        self._document = document = workspace.document.snapshot()
        view, window = self._shell.view, self._shell.window
        self._aspect = view.width() / view.height() if view.isVisible() else 1.6
        scene: list[tuple[ExportChoice, Callable[[Size], ExportContent]]] = [
            (ExportChoice("3-D view", PIXELS, self._aspect), lambda _: document),
            (ExportChoice("Orbit", formats_for(Orbit), self._aspect), lambda _: Orbit(document)),
        ]
        exports = workspace.exports()
        own = [self._choice_for(export) for export in exports]
        if any(isinstance(export, View) for export in exports):
            del scene[0]
        whole = ExportChoice("Whole window", PIXELS, window.width() / window.height(), is_window=True)
        choices = [*own, *scene] if workspace.strip_fills else [*scene, *own]
        choices.append((whole, self._screenshot))
        self._choices = sorted(choices, key=lambda pair: pair[0].is_gif)

    def ask(self) -> None:
        """Show the export dialog, and save or copy the picture that the user chooses."""
        dialog = ExportDialog(self._shell.window, [choice for choice, _ in self._choices])
        delay = single_shot_timer(dialog, partial(self._preview, dialog), _PREVIEW_DELAY_MS)
        dialog.changed.connect(delay.start)
        delay.start()
        is_accepted = dialogs.run(dialog)
        delay.stop()
        self._shell.render_worker.withdraw("preview")
        if not is_accepted:
            return
        request = self._request(dialog, dialog.pixels)
        if dialog.is_for_clipboard:
            self._copy(request)
            return
        choice, chosen = dialog.choice, dialog.format.currentText()
        word = "view" if choice.title == "3-D view" else re.sub(r"\W+", "-", choice.title.lower()).strip("-")
        ending, formats = f"-{word}{FORMATS[chosen][0]}", {chosen: FORMATS[chosen]}
        # The task takes the format from the suffix, which may differ from the one chosen.
        if path := self._workspace.ask_to_save("Export Picture", ending, formats, check_suffix=False):
            self._shell.save_in_background(
                path, partial(tasks.save, request, path), self._shell.render_worker
            )

    def copy(self) -> None:
        """Copy the present view to the clipboard, in the window's colours."""
        choice, content = self._choices[0]
        size = choice.size(_CLIPBOARD_SIDE)
        self._copy(ExportRequest(content(size), size, theme.palette()))

    def _choice_for(self, export: Export) -> tuple[ExportChoice, Callable[[Size], ExportContent]]:
        """Return the dialog's entry for `export`, and a function from a size to its content."""
        if isinstance(export, View):
            return ExportChoice(export.title, PIXELS, self._aspect), lambda _: export.document
        if not isinstance(export, Animation):
            return ExportChoice(export.title, formats_for(type(export)), export.aspect), lambda _: export
        frames = cache(export.frames)
        choice = ExportChoice(export.title, formats_for(FrameSequence), export.aspect or self._aspect)
        return choice, lambda _: FrameSequence(frames(), export.seconds_each, self._document)

    def _request(self, dialog: ExportDialog, size: Size) -> ExportRequest:
        """Return the request that the dialog describes, at `size`."""
        content = self._choices[dialog.what.currentIndex()][1](size)
        return ExportRequest(
            content, size, theme.palette() if dialog.is_themed else LIGHT, dialog.is_transparent
        )

    def _preview(self, dialog: ExportDialog) -> None:
        """Have the render worker draw the dialog's preview."""
        preview, (width, height) = dialog.preview, dialog.pixels
        zoom = min(preview.width() / width, preview.height() / height) * preview.devicePixelRatioF()
        request = self._request(dialog, (max(round(zoom * width), 16), max(round(zoom * height), 16)))
        if isinstance(animation := request.content, FrameSequence):
            request = replace(request, content=replace(animation, frames=animation.frames[-1:]))
        task = partial(tasks.draw, request)
        self._shell.render_worker.submit(
            Job("", task, preview.show_picture, preview.show_message, channel="preview")
        )

    def _copy(self, request: ExportRequest) -> None:
        def take(picture: Image.Image) -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setImage(ImageQt(picture).copy())
            self._shell.status.show_text(f"Copied a picture of {picture.width} × {picture.height} pixels")

        task = partial(tasks.draw, request)
        self._shell.render_worker.submit(
            Job("Drawing the picture", task, take, self._shell.banner.show_error)
        )

    def _screenshot(self, size: Size) -> Screenshot:
        """Return the window, drawn at `size`."""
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
