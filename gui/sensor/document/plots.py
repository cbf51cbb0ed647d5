"""The plot of a sensor's field strength over time, before and after calibration."""

import numpy as np

from spheroid.gui.model.options import typeset
from spheroid.gui.model.plot import Area, Dots, Line, Plot, Series
from spheroid.gui.sensor.document import LogDocument

_MAX_CROSSES = 1500


def strength_plot(document: LogDocument) -> Plot:
    """Return the plot of each sample's length, raw and calibrated, with rejected samples marked.

    Stretches with another offset than the one calibrated are shaded, and drawn under that calibration.
    """
    result = document.result
    samples, calibration, is_kept = result.samples, result.calibration, ~result.is_rejected
    stretches = [each for each in calibration.stretches if each.kind == "other offset"] if calibration else []
    spans = np.searchsorted(samples.rows, [(each.start, each.stop) for each in stretches]).reshape(-1, 2)
    spans = spans[spans[:, 0] < spans[:, 1]]
    for start, stop in spans:
        is_kept[start:stop] = True
    unit = samples.unit
    if calibration:
        unit = calibration.unit if document.state.options.field is None else "as calibrated"
    title = f"Field strength ({typeset(unit)})" if unit else "Field strength"
    if not len(samples.time):
        return Plot(title)
    before = np.linalg.norm(samples.raw, axis=1) * (calibration.gain if calibration else 1)
    after = np.linalg.norm(result.calibrated, axis=1)
    low, high = np.quantile(np.append(before[is_kept], after[is_kept[: len(after)]]), [0, 0.999])
    margin = 0.08 * (high - low) or 1.0
    gaps = np.where(is_kept, 0, np.nan)  # A line across a rejected stretch would pass for samples.
    series: list[Series] = [Line(samples.time, before + gaps, "muted", "Raw", width=1)]
    if calibration:
        series.append(Line(samples.time, after + gaps, "accent", "Calibrated", width=1))
    if len(marked := np.flatnonzero(~is_kept)):
        # Spikes must not flatten the curves, so those beyond them are marked at the edge.
        marked = marked[:: len(marked) // _MAX_CROSSES + 1]
        heights = after[marked].clip(low - margin, high + margin)
        series.append(Dots(samples.time[marked], heights, "bad", "Rejected", "x"))
    bottom, top = low - 1.5 * margin, high + 1.5 * margin
    if len(spans):
        edges = np.repeat(samples.time[(spans - np.array([0, 1])).ravel()], 2)
        heights = np.tile([bottom, top, top, bottom], len(spans))
        series.append(Area(edges, heights, "warning", "Other offset", opacity=0.16))
    return Plot(title, samples.time_title, "", tuple(series), y_range=(bottom, top))
