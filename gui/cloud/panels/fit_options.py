"""The part of the form of a fit's options that depends on the method."""

from typing import cast

from spheroid.core.fitting import FitOptions
from spheroid.core.fitting.options import MAX_SOLIDS, SURFACE_OPTIONS
from spheroid.gui.widgets.fields import NumberField, Stops
from spheroid.gui.widgets.forms import OptionsForm

_SOLID_COUNTS = Stops((*range(1, 25), 26, 28, 30, 32, 40, 48, MAX_SOLIDS), ("all",))


class MethodFields:
    """Gives the solid method its own fields, and a Count slider that goes one by one."""

    def __init__(self, form: OptionsForm) -> None:
        self._form, self._count = form, cast("NumberField", form.fields["count"])
        self._usual_counts = self._count.scale or _SOLID_COUNTS

    def show_for(self, options: FitOptions) -> None:
        is_solid = options.method == "solid"
        self._count.set_scale(_SOLID_COUNTS if is_solid else self._usual_counts)
        self._form.set_visible("enclose", visible=is_solid)
        self._form.set_visible(*SURFACE_OPTIONS, visible=not is_solid)
