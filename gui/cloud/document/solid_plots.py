"""Plots of a run of the solid method, and of the points' distances from its union."""

from typing import Any

import numpy as np

from spheroid.gui.cloud.document.fitted import FittedDocument, round_length
from spheroid.gui.model.plot import Bars, Line, Plot, Rule

_BINS = 50


def solid_plots(document: FittedDocument[Any]) -> tuple[Plot, Plot, Plot]:
    """Return the plots of the union's IoU and the selected ellipsoid's size by step, and a histogram."""
    history, displayed = document.history, document.displayed
    steps = np.arange(1.0, len(history) + 1)
    mark = () if document.step is None else (Rule(document.step + 1, "ink"),)
    ious = np.array([each.iou for each in history], float)
    semi_axes = np.array([getattr(each.shape, "semi_axes", ()) for each in history]).T
    iou_lines = (Line(steps, ious),) if history else ()

    distances = displayed.distance[np.isfinite(displayed.distance)] if displayed else np.zeros(0)
    reach = round_length(float(np.quantile(np.abs(distances), 0.98)) or 1 if len(distances) else 1)
    counts, edges = np.histogram(distances.astype(float), _BINS, (-reach, reach))
    bars = Bars(edges, counts.astype(float), "accent", opacity=1)
    return (
        Plot("IoU of the union", "Step", "", (*iou_lines, *mark), whole_x=True),
        Plot("Semi-axes", "Step", "", (*(Line(steps, each) for each in semi_axes), *mark), whole_x=True),
        Plot("Distances", "Signed distance from the union", "", (bars,), x_range=(-reach, reach)),
    )
