"""The picture in the report of `spheroid fit`, drawn as `spheroid render` draws it."""

import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path

from spheroid.cli.console import report
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.progress import silent
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.inspections import Inspection
from spheroid.gui.cloud.cached import Selection
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.measurements import main_dimensions, main_ones
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.document.state import KeptMeasurement
from spheroid.gui.export.document import ExportRequest
from spheroid.gui.export.tasks import draw
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.camera import Size
from spheroid.gui.model.document import Source

_MAX_DIMENSIONS = 6
"""More would hide the scan, so none are drawn unasked."""


class Painter:
    """Draws pictures in a process of its own, which loads VTK while this one fits.

    A graphics driver that crashes there costs only the pictures. They show the part's main dimensions or,
    with `has_own_pairs`, those of the pairs that the user has named.
    """

    def __init__(self, *, has_own_pairs: bool) -> None:
        self._has_own_pairs = has_own_pairs
        self._pool = ProcessPoolExecutor(
            1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
        self._pool.submit(_load_vtk)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def draw(
        self, cloud: Cloud, found: Segmentation, inspection: Inspection, options: FitOptions, size: Size
    ) -> bytes:
        """Return a PNG image of the cloud with the shapes that were `found`; after a failure, no bytes."""
        sample = PointSample.of(cloud)
        document = CloudDocument(Source.of(Path(inspection.file)), sample, inspection.unit)
        document.state = CloudState(options)
        result = Selection(cloud.points, None, sample.rows).result(found, document.request.tuning, silent)
        document.set_result(document.request, result)
        kept = _asked_for(inspection) if self._has_own_pairs else main_dimensions(result, document.listed)
        if self._has_own_pairs or (len(kept) <= _MAX_DIMENSIONS and found.union is None):
            document.state = replace(document.state, measurements=tuple(kept))
        try:
            return self._pool.submit(_draw_png, ExportRequest(document, size)).result()
        except (InputError, BrokenExecutor) as error:
            report("warning", f"{inspection.file}: the report has no picture. {error}")
            return b""


def _asked_for(inspection: Inspection) -> list[KeptMeasurement]:
    return [
        KeptMeasurement((relation.first.number, relation.second.number), each.name)
        for relation in inspection.relations
        for each in main_ones(relation.measurements)
    ]


def _load_vtk() -> None:
    import_module("spheroid.gui.export.scene")


def _draw_png(request: ExportRequest) -> bytes:
    buffer = BytesIO()
    draw(request, Store(), silent).save(buffer, "PNG")
    return buffer.getvalue()
