"""Stepping through panoramas, each of which is read when it is first shown."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

from spheroid.core.errors import InputError
from spheroid.core.io.images.placement import UnknownFieldOfViewError
from spheroid.gui.jobs.background import BackgroundThread
from spheroid.gui.panorama import tasks
from spheroid.gui.panorama.controllers.views import Views
from spheroid.gui.panorama.document import BLANK, PanoramaDocument, Picture
from spheroid.gui.panorama.document.annotations import Offer, Sheet
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.panels.dialogs import FieldOfViewDialog
from spheroid.gui.panorama.panels.lists import SheetList
from spheroid.gui.panorama.tasks import DISPLAY_WIDTH
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import Section

_KEPT_PICTURES = 4
_SHARPEST_WIDTH = 8192
_Key = tuple[Path, tuple[float, ...] | None]


class Folder:
    """It keeps the document's picture that of the current sheet."""

    def __init__(
        self, document: PanoramaDocument, shell: Shell, history: History[PanoramaState], views: Views
    ) -> None:
        self._document, self._shell, self._history, self._views = document, shell, history, views
        self.sheets, self.reader = SheetList(document, history), BackgroundThread()
        self.sheets.picked.connect(lambda rows: document.turn_to(rows[0]) if rows else self.refresh())
        steps = shell.actions["previous_panorama"], shell.actions["next_panorama"]
        self.section = Section("", self.sheets, actions=steps)
        self._shown = None if document.picture.is_blank else _key(document.state.sheet)
        self._pictures: dict[_Key, Picture] = {self._shown: document.picture} if self._shown else {}
        self._sharpened: _Key | None = None
        self._complaint = ""
        self._doubted: Offer | None = None
        views.flat.zoomed.connect(self._sharpen)
        document.subscribe(self._sharpen, include_camera=True)
        self._read_ahead()

    def close(self) -> None:
        self.reader.close()

    def set_field_of_view(self, reason: str = "") -> None:
        state = self._document.state
        dialog = FieldOfViewDialog(self._shell.window, reason, state.sheet.fov, len(state.sheets))
        if dialogs.run(dialog):
            index, state = state.current, self._document.state
            indices = range(len(state.sheets)) if dialog.for_all.isChecked() else [index]
            changes = {each: state.sheets[each].covering(dialog.fov) for each in indices}
            self._history.change("Change Field of View", replace(state.with_sheets(changes), selection=()))

    def refresh(self) -> None:
        document, state = self._document, self._document.state
        if (key := _key(state.sheet)) != self._shown:
            if self._complaint and self._complaint == self._shell.banner.message.text():
                self._shell.banner.dismiss()
            self._shown, self._sharpened, document.picture = key, None, self._pictures.get(key, BLANK)
            if document.picture.is_blank:
                self._read(state.sheet)
            else:
                self._read_ahead()
        if (offer := self._offer_for_another_picture()) and offer is not self._doubted:
            self._doubted, document.picture, self._sharpened = offer, BLANK, None
            self._read(state.sheet)
        if len(state.sheets) > 1 and not document.is_held:
            self.section.heading.setText(f"Panorama {state.current + 1:,} of {len(state.sheets):,}")
            self.sheets.refresh()

    def _offer_for_another_picture(self) -> Offer | None:
        """The file has been replaced, either since it was read or since the detector ran."""
        state, seen = self._document.state, self._document.picture.checksum
        offer = state.offer(state.current)
        return offer if offer and offer.image and seen not in (None, offer.image.checksum) else None

    def _read(self, sheet: Sheet, width: int = DISPLAY_WIDTH) -> None:
        read = partial(tasks.read_picture, self._document.source, sheet, width)
        self.reader.submit(read, partial(self._take_picture, sheet, width))

    def _read_ahead(self) -> None:
        state = self._document.state
        for sheet in state.sheets[state.current + 1 : state.current + 2]:
            if self._shown and _key(sheet) not in self._pictures:
                self._read(sheet)

    def _sharpen(self) -> None:
        """A very large panorama is read in more detail once a view is zoomed far enough to show it."""
        width = self._document.image.shape[1]
        may_gain = self._sharpened != self._shown and width > 0.6 * DISPLAY_WIDTH
        if may_gain and 360 * self._views.lens.sharpness * self._views.flat.devicePixelRatioF() > 1.3 * width:
            self._sharpened = self._shown
            self._read(self._document.state.sheet, _SHARPEST_WIDTH)

    def _take_picture(self, sheet: Sheet, width: int, done: Future[Picture]) -> None:
        key, document = _key(sheet), self._document
        is_wanted = key == self._shown and (document.picture.is_blank or width > DISPLAY_WIDTH)
        try:
            picture = done.result()
        except InputError as error:
            if is_wanted:
                self._complain(sheet, error)
            return
        if width == DISPLAY_WIDTH:
            self._pictures = dict([*self._pictures.items(), (key, picture)][-_KEPT_PICTURES:])
        if is_wanted:
            document.picture = picture
            if offer := self._offer_for_another_picture():
                self._doubted = offer
                self._complaint = f"{sheet.path.name} changed after the detector ran."
                self._shell.banner.show_note(self._complaint, self._shell.actions["detect"])
            self._read_ahead()  # First, or it could replace a request for more detail.
            document.notify()

    def _complain(self, sheet: Sheet, error: InputError) -> None:
        if not isinstance(error, UnknownFieldOfViewError):
            self._complaint = str(error)
            self._shell.banner.show_error(self._complaint)
            return
        self._complaint = (
            f"{sheet.path.name} is {error.width} × {error.height} pixels, so it is not a whole sphere. "
        )
        self._shell.banner.show_note(self._complaint, self._shell.actions["set_field_of_view"])
        if len(self._document.state.sheets) == 1 and self._shell.is_current(self._document):
            self.set_field_of_view(self._complaint)


def _key(sheet: Sheet) -> _Key:
    return sheet.path, sheet.fov
