"""The plot of a sensor's field strength over time, before and after calibration."""

import numpy as np

from spheroid.gui.model.options import typeset
from spheroid.gui.model.plot import Dots, Line, Plot, Series
from spheroid.gui.sensor.document import LogDocument

_MOST_CROSSES = 1500


def strength_plot(document: LogDocument) -> Plot:
    outcome = document.outcome
    trace, calibration, is_kept = outcome.trace, outcome.calibration, ~outcome.is_rejected
    unit = trace.unit
    if calibration:
        unit = calibration.unit if document.state.options.field is None else "as calibrated"
    title = f"Field strength ({typeset(unit)})" if unit else "Field strength"
    if not len(trace.time):
        return Plot(title)
    before = np.linalg.norm(trace.raw, axis=1) * (calibration.gain if calibration else 1)
    after = np.linalg.norm(outcome.calibrated, axis=1)
    low, high = np.quantile(np.append(before[is_kept], after[is_kept[: len(after)]]), [0, 0.999])
    margin = 0.08 * (high - low) or 1.0
    gaps = np.where(is_kept, 0, np.nan)  # A line across a rejected stretch would pass for samples.
    series: list[Series] = [Line(trace.time, before + gaps, "muted", "Raw", width=1)]
    if calibration:
        series.append(Line(trace.time, after + gaps, "accent", "Calibrated", width=1))
    if len(marked := np.flatnonzero(~is_kept)):
        # Spikes must not flatten the curves, so those beyond them are marked at the edge.
        marked = marked[:: len(marked) // _MOST_CROSSES + 1]
        heights = after[marked].clip(low - margin, high + margin)
        series.append(Dots(trace.time[marked], heights, "bad", "Rejected", "x"))
    return Plot(title, trace.time_title, "", tuple(series), y_range=(low - 1.5 * margin, high + 1.5 * margin))
