"""The controls of the clipping box and the section plane, and the tool that drags their handles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QToolButton, QWidget

from spheroid.core.errors import InputError
from spheroid.core.options import Control, check_options, option
from spheroid.gui.cloud.document.clipping import Clipping, SectionPlane
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.document.region import vector
from spheroid.gui.cloud.scene import CloudScene
from spheroid.gui.cloud.scene.extent import Extent
from spheroid.gui.cloud.scene.handles import Handle, dragged
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.forms import OptionsForm
from spheroid.gui.widgets.layout import column, framed_button, row
from spheroid.gui.widgets.theme import icon
from spheroid.gui.widgets.tool import Pointer, Tool


@dataclass(frozen=True)
class _SectionOptions:
    """The section plane as its form shows it."""

    across: str | None = option(
        None,
        Control(
            "Cut across",
            "The axis that the section cuts; auto follows the selected shape, or else faces you.",
            "choice",
            choices=("x", "y", "z", "view"),
        ),
    )
    position: float = option(
        0.5, Control("Position", "How much of the cloud's depth is left.", "share", limits=(0, 1))
    )
    thickness: float | None = option(
        None, Control("Slice", "Draw only a slice this thick; auto draws all behind the section.", "length")
    )

    def __post_init__(self) -> None:
        check_options(self)


class ClippingPanel(QWidget):
    """The switches of the box and the section, and the section's options while it is on."""

    def __init__(
        self, document: FittedDocument[Any], history: History[Any], shell: Shell, radius: float
    ) -> None:
        super().__init__()
        self._document, self._history, self._shell = document, history, shell
        self.tool = HandleTool(self, history)
        self.section = OptionsForm(_SectionOptions, radius)
        self.section.edited.connect(self._edit_section)
        self.section.dragging.connect(history.set_dragging)
        self.flip = QToolButton()
        self.flip.setIcon(icon("swap-horizontal"))
        self.flip.setToolTip("Draw the other side of the section")
        self.flip.clicked.connect(self._flip)
        switches = row(
            *(framed_button(shell.actions[name]) for name in ("toggle_box", "toggle_section")), self.flip
        )
        switches.addStretch()
        self.setLayout(column(switches, self.section, spacing=5, margins=(0, 2, 0, 0)))

    @property
    def clipping(self) -> Clipping:
        clipping: Clipping = self._document.state.display.clipping
        return clipping

    def refresh(self) -> None:
        section = self.clipping.section
        for widget in (self.section, self.flip):
            widget.setVisible(section is not None)
        if section:
            normal, (low, high) = np.abs(section.normal), self._extent.depths(section)
            across = "xyz"[normal.argmax()] if normal.max() == 1 else None
            position = round(float(np.clip(-low / (high - low), 0, 1)), 2)
            self.section.show_options(_SectionOptions(across, position, section.thickness))

    def toggle_box(self) -> None:
        if self.clipping.box:
            self.change("Remove the Clipping Box", replace(self.clipping, box=None))
        elif scene := self._scene:
            box = scene.extent.starting_box(scene.camera(self._shell.view.extent))
            self.change("Add a Clipping Box", replace(self.clipping, box=box))
            self._shell.status.show_text(
                "Drag a dot to move a side, or with Shift the box. The ring turns it."
            )

    def toggle_section(self) -> None:
        if self.clipping.section:
            self.change("Remove the Section", replace(self.clipping, section=None))
        elif scene := self._scene:
            section = self._starting_section(scene, None)
            self.change("Add a Section", replace(self.clipping, section=section))
            self._shell.status.show_text("Drag the dot to move the section, and the ring to tilt it.")

    def change(self, text: str, clipping: Clipping) -> None:
        """Set the clipping, as an undo step called `text`. The camera stays where it is."""
        if scene := self._scene:
            self._document.set_camera(scene.camera(self._shell.view.extent))
        state = self._document.state
        self._history.change(text, replace(state, display=replace(state.display, clipping=clipping)))

    @property
    def _scene(self) -> CloudScene[Any] | None:
        scene = self._shell.view.scene
        return scene if isinstance(scene, CloudScene) and scene.document is self._document else None

    @property
    def _extent(self) -> Extent:
        scene, document = self._scene, self._document
        return scene.extent if scene else Extent.of(document.first_sample, SceneTransform.of(document))

    def _starting_section(self, scene: CloudScene[Any], across: str | None) -> SectionPlane:
        camera, fit = scene.camera(self._shell.view.extent), self._document.fit
        if fit and self._document.selection and across is None:
            return scene.extent.section_through(fit.shape, camera)
        return scene.extent.starting_section(camera, across)

    def _edit_section(self, name: str, value: Any) -> None:
        section, scene = self.clipping.section, self._scene
        if not (section and scene):
            return
        self._shell.banner.dismiss()
        try:
            _SectionOptions(**{name: value})
        except InputError as error:
            self._shell.banner.show_error(str(error))
        else:
            if name == "across":
                section = replace(self._starting_section(scene, value), thickness=section.thickness)
            elif name == "position":
                shift = np.interp(value, (0, 1), self._extent.depths(section)) * np.array(section.normal)
                section = replace(section, point=vector(section.point + shift))
            else:
                section = replace(section, thickness=value)
            self.change("Change the Section", replace(self.clipping, section=section))
        self.refresh()

    def _flip(self) -> None:
        if section := self.clipping.section:
            flipped = replace(section, normal=vector(-np.array(section.normal)))
            self.change("Flip the Section", replace(self.clipping, section=flipped))


class HandleTool(Tool):
    """The tool that drags the handles. It leaves every other press alone. Each drag is one undo step."""

    def __init__(self, panel: ClippingPanel, history: History[Any]) -> None:
        self._panel, self._history = panel, history
        self._grip: tuple[Handle, Pointer, Clipping] | None = None

    def cursor(self, pointer: Pointer) -> Qt.CursorShape | None:
        return Qt.CursorShape.OpenHandCursor if _handle_under(pointer) else None

    def press(self, pointer: Pointer) -> bool:
        handle = _handle_under(pointer) if pointer.button == Qt.MouseButton.LeftButton else None
        if handle:
            self._grip = handle, pointer, self._panel.clipping
            self._history.set_dragging(True)
        return handle is not None

    def drag(self, pointer: Pointer) -> None:
        if self._grip and isinstance(scene := pointer.scene, CloudScene):
            handle, start, before = self._grip
            pixels = np.array([(start.x, start.y), (pointer.x, pointer.y)])
            camera = scene.point_camera(pointer.size)
            after = dragged(
                before, handle, pixels, scene.transform, camera, pointer.size, whole_box=start.shift
            )
            self._panel.change("Change the Clipping", after)

    def release(self, pointer: Pointer) -> None:
        self._grip = None
        self._history.set_dragging(False)

    def wheel(self, pointer: Pointer, steps: float) -> bool:
        return self._grip is not None  # A zoom would move the handle from under the pointer.


def _handle_under(pointer: Pointer) -> Handle | None:
    scene = pointer.scene
    return scene.handle_at(pointer.x, pointer.y, pointer.size) if isinstance(scene, CloudScene) else None
