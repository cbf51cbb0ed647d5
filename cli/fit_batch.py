"""The run of `spheroid fit`: checking the outputs, fitting each file, and delivering the results."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from spheroid.cli.console import error_console, print_json, progress_bar, report
from spheroid.cli.fit_tables import print_fit, print_shapes, warning_lines
from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io import exports
from spheroid.core.io.atomic import check_target
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.reports import REPORT_SUFFIXES, write_report
from spheroid.core.measurement import inspect
from spheroid.core.options import describe_options
from spheroid.core.progress import Progress, sub_progress
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.inspections import Inspection, files_to_dict

if TYPE_CHECKING:
    from spheroid.cli.fit_picture import Painter

_NAME = "{name}"
_SKIPPED = "was not fitted, because the run was interrupted."
_PICTURE, _SMALL_PICTURE = (1600, 1000), (1120, 700)


@dataclass(kw_only=True)
class Batch:
    """The files and the parsed options of one command."""

    files: tuple[Path, ...]
    is_several: bool
    """Whether the results name their files, as they do for a folder even of one scan."""
    settings: FitOptions
    columns: tuple[str, ...] | None
    unit: str
    pairs: tuple[tuple[int, int], ...] | None
    output: Path | None
    points: Path | None
    report: Path | None
    json: bool
    _is_interrupted: bool = False
    _painter: "Painter | None" = None

    def run(self) -> None:
        """Fit every file, and write and print the results. Exit with status 1 if a file has failed.

        After Ctrl+C, the results so far are delivered before it is raised again.
        """
        self._check_outputs()
        inspections: list[Inspection] = []
        try:
            with progress_bar() as progress, ExitStack() as stack:
                if self.report:
                    from spheroid.cli.fit_picture import Painter

                    self._painter = stack.enter_context(closing(Painter(has_own_pairs=bool(self.pairs))))
                for index, file in enumerate(self.files):
                    if not self._is_interrupted:
                        inspections.append(self._try_file(index, file, progress))
        except KeyboardInterrupt:
            if not inspections:
                raise
            self._is_interrupted = True
        skipped = self.files[len(inspections) :]
        self._deliver(inspections + [Inspection(str(file), error=f"{file}: {_SKIPPED}") for file in skipped])
        if skipped:
            report("warning", f"Interrupted after {len(inspections):,} of {len(self.files):,} files.")
        if self._is_interrupted:
            raise KeyboardInterrupt
        if failed := sum(bool(each.error) for each in inspections):
            report("error", f"{failed:,} of {len(self.files):,} files gave no result.")
            sys.exit(1)

    def _check_outputs(self) -> None:
        """Refuse, before any work is done, an output that cannot be written or would replace another file."""
        if self.points and len(self.files) > 1 and _NAME not in self.points.name:
            raise InputError(f"{self.points}: for several files, put {_NAME} in the name, as in {_NAME}.laz.")
        shape_suffixes = exports.TABLE_SUFFIXES if self.is_several else exports.SHAPE_SUFFIXES
        targets = [(self.output, shape_suffixes), (self.report, REPORT_SUFFIXES)]
        targets += [(self._points_path(file), exports.POINT_SUFFIXES) for file in self.files]
        for path, suffixes in targets:
            if path:
                check_target(path, self.files, suffixes)
        for path, uses in Counter(path.resolve() for path, _ in targets if path).items():
            if uses > 1:
                raise InputError(f"{path}: would be written twice. The outputs need different files.")
        if self.output and self.output.suffix.lower() == ".json":
            from spheroid.core.io.box_formats import check_not_boxes_file

            check_not_boxes_file(self.output)

    def _points_path(self, file: Path) -> Path | None:
        name = Path(file.name.removesuffix(".gz")).stem
        return self.points and self.points.parent / self.points.name.replace(_NAME, name)

    def _try_file(self, index: int, file: Path, progress: Progress) -> Inspection:
        """Return one file's inspection. Among several files, a failure is reported and recorded in it."""
        if not self.is_several:
            return self._fit_file(file, progress)
        count = len(self.files)
        title = f"{index + 1:,} of {count:,}: {file.name}"
        if not error_console().is_terminal:  # There is no bar.
            report("note", f"Fitting {title}")
        try:
            return self._fit_file(
                file, lambda share, step: progress((index + share) / count, f"{title}: {step}")
            )
        except InputError as error:
            message = str(error)
        except Exception as error:  # Such as a lack of memory, which must not cost the other files' results.
            message = f"{file}: {type(error).__name__}: {error}"
        report("error", message)
        return Inspection(str(file), error=message)

    def _fit_file(self, file: Path, progress: Progress) -> Inspection:
        """Fit and measure one file, and write the outputs that need its points."""
        if os.path.isdir(file):
            raise InputError(f"{file}: holds no scans, meshes or tables.")
        progress(0, "Reading")
        cloud = read_cloud(file, self.columns)
        notes, prefix = list(cloud.notes), f"{file}: " if self.is_several else ""
        if cloud.unit and self.unit not in ("", cloud.unit):
            notes.append(
                f"The file's unit is {cloud.unit}, but its numbers are taken as {self.unit}, unconverted."
            )
        for note in notes:
            report("note", prefix + note)
        try:
            found = self._search(cloud, sub_progress(progress, 0, 0.85))
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        warnings = [prefix + line for line in warning_lines(found)]
        if self._is_interrupted:
            notes.append("The search was interrupted, so this result is incomplete.")
            warnings.append(f"{file}: the search was interrupted, so this result is incomplete.")
        elif not found:
            warnings.append(f"{file}: no shape stands out from the clutter.")
        pairs = self.pairs and tuple(pair for pair in self.pairs if max(pair) < len(found))
        if pairs != self.pairs:
            warnings.append(f"{file}: --between names a shape that was not found; there are {len(found):,}.")
        inspection = inspect(
            cloud.points,
            found,
            file=str(file),
            unit=self.unit or cloud.unit,
            pairs=pairs,
            notes=notes,
            progress=sub_progress(progress, 0.85, 0.9),
        )
        for warning in warnings:
            report("warning", warning)
        if path := self._points_path(file):
            exports.write_points(path, cloud.points, found, sub_progress(progress, 0.9, 0.95), source=cloud)
        if self.output and not self.is_several:
            exports.write_shapes(self.output, found, inspection)
        if self._painter:
            progress(0.95, "Drawing")
            size = _SMALL_PICTURE if len(self.files) > 1 else _PICTURE
            picture = self._painter.draw(cloud, found, inspection, self.settings, size)
            inspection = replace(inspection, picture=picture, settings=describe_options(self.settings))
        return inspection

    def _search(self, cloud: Cloud, progress: Progress) -> Segmentation:
        """Return the shapes or, after Ctrl+C, those found so far. If there are none yet, it is raised."""
        result_so_far: Callable[[], Segmentation] | None = None

        def remember(count: int, make_result: Callable[[], Segmentation]) -> None:
            nonlocal result_so_far
            if count:
                result_so_far = make_result

        options = asdict(self.settings)
        try:
            return fitting.fit_many(
                cloud.points,
                mesh=cloud.mesh,
                scanners=cloud.scanners,
                progress=progress,
                on_shapes=remember,
                **options,
            )
        except KeyboardInterrupt:
            if result_so_far is None:
                raise
        self._is_interrupted = True
        report("note", "Finishing the shapes found so far. Press Ctrl+C again to discard them.")
        return result_so_far()

    def _deliver(self, inspections: list[Inspection]) -> None:
        """Write the outputs that hold all files, and then print, which a closed pipe may cut short."""
        # If no file gave a result, earlier outputs are worth more than empty ones.
        if any(not each.error for each in inspections):
            if self.output and self.is_several:
                exports.write_table(self.output, inspections)
            if self.report:
                write_report(self.report, inspections)
        first = inspections[0]
        if self.json:
            print_json(files_to_dict(inspections) if self.is_several else first.to_dict())
        elif not self.is_several and self.settings.count == 1 and first.shapes:
            print_fit(first.shapes[0], first.unit)
        elif any(each.shapes for each in inspections):
            print_shapes(inspections, with_files=self.is_several)
