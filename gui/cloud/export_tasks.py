"""The worker's tasks that write a cloud's shapes, its labelled points and its report."""

from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Self

from PIL.Image import Image

from spheroid.core import fitting
from spheroid.core.io import exports
from spheroid.core.io.reports import write_report
from spheroid.core.measurement.inspection import inspect
from spheroid.core.options import describe_options
from spheroid.core.progress import Progress
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.inspections import Inspection
from spheroid.gui.cloud.cached import Selection, cached_cloud
from spheroid.gui.cloud.document import CloudDocument, FitRequest
from spheroid.gui.cloud.document.segments import PackedSegment
from spheroid.gui.cloud.tasks import same_shapes
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source


@dataclass(frozen=True)
class ShownShapes:
    """The shapes of a document, as a task is given them."""

    source: Source
    request: FitRequest
    segments: tuple[PackedSegment, ...]
    is_scene: bool
    numbers: tuple[int, ...]
    names: tuple[str, ...]
    pairs: tuple[tuple[int, int], ...]
    """The indices of the shapes that have a kept measurement between them."""
    unit: str

    @classmethod
    def of(cls, document: CloudDocument) -> Self:
        result, numbers = document.result, tuple(each.number for each in document.listed)
        assert result is not None
        pairs = dict.fromkeys(each.numbers for each in document.state.measurements if len(each.numbers) == 2)
        return cls(
            document.source,
            replace(document.request, without=(), cancelled=result.cancelled),
            tuple(
                each.for_worker() if result.union else _without_union(each.for_worker())
                for each in result.segments
            ),
            result.is_scene,
            numbers,
            tuple(each.name for each in document.listed),
            tuple((numbers.index(first), numbers.index(second)) for first, second in pairs),
            document.unit,
        )

    def inspection(
        self, selection: Selection, whole: Segmentation, store: Store, progress: Progress
    ) -> Inspection:
        """Return the measurements of every shape, and of the kept pairs or else the notable ones."""
        notes = [*cached_cloud(self.source, store).cloud.notes]
        notes += ["Only the points inside the lassos were searched."] * bool(self.request.regions)
        notes += ["The search was cancelled, so shapes may be missing."] * self.request.cancelled
        return inspect(
            selection.points,
            whole,
            file=self.source.path.name,
            unit=self.unit,
            numbers=self.numbers,
            names=self.names,
            pairs=self.pairs or None,
            notes=notes,
            progress=progress,
        )

    def segmentation(self, store: Store, progress: Progress) -> tuple[Selection, Segmentation]:
        """Return the points that the lassos keep or the shapes have, and every one's values."""
        cloud, fits = cached_cloud(self.source, store), tuple(each.fit for each in self.segments)
        lassoed = cloud.lassoed(self.request.regions, progress)
        if cloud.last and cloud.last[0] == self.request:
            found = cloud.last[1]
            if same_shapes(found, fits) and found.point_counts.tolist() == [
                each.count for each in self.segments
            ]:
                return lassoed, replace(found, fits=fits)
        if self.is_scene:
            return cloud.joined(self.request.regions, self.segments, progress)
        return lassoed, replace(fitting.label_points(lassoed.points, fits, progress), scene_points=None)


def _without_union(segment: PackedSegment) -> PackedSegment:
    """Return `segment` without the match of a union that the user has since changed."""
    return replace(segment, fit=replace(segment.fit, union=None)) if segment.fit.union else segment


def export_shapes(shown: ShownShapes, path: Path, store: Store, progress: Progress) -> None:
    """Write the shapes' parameters and measurements, or their mesh, to `path`."""
    selection, whole = shown.segmentation(store, progress)
    exports.write_shapes(path, whole, shown.inspection(selection, whole, store, progress))


def export_points(shown: ShownShapes, path: Path, store: Store, progress: Progress) -> None:
    """Write every fitted point with its label, distance, inlier probability, patch and shape's number."""
    (selection, whole), source = shown.segmentation(store, progress), cached_cloud(shown.source, store).cloud
    exports.write_points(
        path, selection.points, whole, progress, numbers=shown.numbers, source=source, kept=selection.kept
    )


def export_report(
    shown: ShownShapes, picture: Image | None, path: Path, store: Store, progress: Progress
) -> None:
    """Write the page with the `picture`, the shapes, their measurements and the options."""
    png = BytesIO()
    if picture:
        picture.save(png, "PNG")
    inspection = shown.inspection(*shown.segmentation(store, progress), store, progress)
    write_report(
        path, [replace(inspection, picture=png.getvalue(), settings=describe_options(shown.request.options))]
    )
