"""The options under Show."""

from typing import Any

from spheroid.gui.cloud.document.display import CloudDisplay
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.panels.clipping import ClippingPanel
from spheroid.gui.cloud.scene.colouring import colourings, distance_range, is_solid
from spheroid.gui.cloud.scene.looks import point_opacity, shape_opacity
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.fields import ChoiceField
from spheroid.gui.widgets.forms import OptionsForm

_VEIL = 0.1
"""About the opacity at which automatic shapes lie over the points."""


class DisplayPanel(OptionsForm):
    """The form of a `CloudDisplay`, and the clipping controls. It offers only what applies."""

    def __init__(
        self, document: FittedDocument[Any], history: History[Any], shell: Shell, radius: float
    ) -> None:
        super().__init__(CloudDisplay, radius)
        self._document = document
        self.dragging.connect(history.set_dragging)
        self.use_as_caption("points", "point_opacity")
        self.use_as_caption("shapes", "shape_opacity")
        self.clipping = ClippingPanel(document, history, shell, radius)
        self.add_above_more(self.clipping)
        if isinstance(field := self.fields["colour"], ChoiceField):
            field.offer_only(colourings(document.sample))
        if not document.sample.mesh:
            self.hide_fields("mesh")

    def refresh(self) -> None:
        document = self._document
        display = document.state.display
        estimates = {
            "distance_range": distance_range(document),
            "point_opacity": point_opacity(document),
            "shape_opacity": shape_opacity(document) or _VEIL,
        }
        self.show_options(display, estimates)
        self.fields["point_opacity"].setEnabled(display.points)
        self.fields["shape_opacity"].setEnabled(display.shapes)
        self.fields["beside"].setVisible(is_solid(document))
        self.clipping.refresh()
