"""Calibrating a sensor, within the Point cloud workspace."""

import json
from dataclasses import replace
from functools import partial
from typing import TypeVar

from PyQt6.QtWidgets import QApplication, QWidget

from spheroid.core.calibration import EXPORTS, CalibrationOptions, export_text, read_calibrations
from spheroid.core.calibration.exports import export_cautions, export_formula
from spheroid.core.errors import InputError, MissingUnitError
from spheroid.core.io.atomic import replacing
from spheroid.core.records.calibrations import Calibration
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.document import Columns
from spheroid.gui.model.exports import Chart, Drawing, Export
from spheroid.gui.sensor import tasks
from spheroid.gui.sensor.document import CalibrationResult, LogDocument
from spheroid.gui.sensor.document.plots import strength_plot
from spheroid.gui.sensor.panels.calibration import CalibrationPanel, CheckPanel, ExportList
from spheroid.gui.sensor.panels.sensors import SensorsPanel
from spheroid.gui.sensor.panels.strip import LogStrip
from spheroid.gui.sensor.scene.coverage import draw_coverage
from spheroid.gui.shell.tables.workspace import TableWorkspace
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import Section, plain_label, scrolling

DocumentT = TypeVar("DocumentT", bound=LogDocument)

_JSON = "json"
"""The export that holds the whole result, as `spheroid calibrate --json` prints it."""


class SensorWorkspace(TableWorkspace[DocumentT]):
    """What a log from a file and a live capture share."""

    mode = "cloud"
    table_use = "log"
    icon_name = "compass-outline"

    def __init__(self, document: DocumentT, shell: Shell) -> None:
        super().__init__(document, shell)
        self.options = self._form_for("options", None)
        self.result, self.check, self.sensors = CalibrationPanel(), CheckPanel(), SensorsPanel()
        self.sensors.chosen.connect(document.show_sensor)
        self._sensors_section = Section("Sensors", self.sensors)
        self._check_section = Section("Saved calibration", self.check)
        targets = {name: (export.title, export.formula) for name, export in EXPORTS.items()}
        self.targets = ExportList({**targets, _JSON: ("JSON", "calibrated = matrix (raw - offset)")})
        self.targets.copied.connect(lambda target: shell.run_reporting_errors(partial(self._copy, target)))
        self.targets.saved.connect(lambda target: shell.run_reporting_errors(partial(self._save, target)))
        self.summary = plain_label("", "note", wraps=True)
        self.strip = self.plots = LogStrip(document)
        self.contents = scrolling(
            Section("Copy for", self.targets),
            Section(
                "Samples",
                self.summary,
                *self._columns_button(),
                actions=(shell.actions["check_calibration"], shell.actions["export_samples"]),
            ),
        )
        self.settings = scrolling(
            *self._top_panels(),
            self._sensors_section,
            self._check_section,
            Section("Result", self.result),
            Section("Sensor", self.options),
        )
        self._requested: CalibrationOptions | None = (
            None if document.needs_calibration else document.state.options
        )
        self._copied: Calibration | None = None
        document.subscribe(self.refresh)
        self.refresh()

    @property
    def columns(self) -> Columns | None:
        return self.document.result.samples.columns or None

    @property
    def has_table_file(self) -> bool:
        return super().has_table_file and self.columns is not None  # A flight log has no columns.

    def refresh(self) -> None:
        """Start a calibration if the options have changed, and update the panels."""
        document = self.document
        if document.state.options != self._requested:
            self.calibrate()
        result = document.result
        self.options.show_options(document.state.options)
        self.targets.setEnabled(self.calibration is not None)
        if self._copied and self._copied is not self.calibration:
            self._copied = None
            self.targets.mark_copied(None)
        self.summary.setText("\n\n".join((self._sample_count(), *result.samples.notes)))
        self.plots.refresh()
        self._sensors_section.setVisible(len(document.results) > 1)
        self.sensors.show_results([each.of_sensor for each in document.results], document.shown)
        self._check_section.setVisible(result.check is not None and not document.needs_calibration)
        if result.check:
            self.check.show_check(result.check)
        if result.calibration:
            self.result.show_calibration(result.calibration)
        else:
            self._show_no_calibration(result.error)

    def exports(self) -> list[Export]:
        calibration = self.document.result.calibration
        exports: list[Export] = [Chart("Field strength", [strength_plot(self.document)])]
        if calibration:
            exports.append(Drawing("Coverage", partial(draw_coverage, calibration), 1.8))
        return exports

    def calibrate(self) -> None:
        self._submit(f"Calibrating {self.document.name}")
        self.document.invalidate_calibration()

    def check_calibration(self) -> None:
        """Ask for a saved calibration, and show whether it holds on this log."""
        filters = {"Calibrations": [".json"]}
        for path in dialogs.ask_to_open(
            self.shell.window, "Check a Saved Calibration", filters, several=False
        ):
            self.shell.banner.dismiss()
            self.document.saved = tuple(read_calibrations(path))
            self.calibrate()

    def export_samples(self) -> None:
        calibration = self.calibration
        if calibration and (
            path := self.ask_to_save("Export Calibrated Samples", "-calibrated.csv", {"CSV": [".csv"]})
        ):
            source = self.document.source
            if len(self.document.results) == 1:
                source = replace(source, columns=self.columns)
            self.shell.save_in_background(path, partial(tasks.export_samples, source, calibration, path))

    @property
    def calibration(self) -> Calibration | None:
        """The calibration for the present options, or None if there is none yet."""
        return None if self.document.needs_calibration else self.document.result.calibration

    def _top_panels(self) -> list[QWidget]:
        """Return the panels that go above the result."""
        raise NotImplementedError

    def _submit(self, title: str) -> None:
        """Submit a calibration with the present options, as a job called `title`."""
        document = self.document
        self._requested = options = document.state.options

        def on_failed(reason: str) -> None:
            document.set_results(
                options, [CalibrationResult(each.samples, None, reason) for each in document.results]
            )

        task = partial(tasks.calibrate, document.source, options, document.saved)
        done = partial(document.set_results, options)
        cancelled = partial(on_failed, "The calibration was cancelled. Press Calibrate to start again.")
        self.shell.worker.submit(Job(title, task, done, on_failed, cancelled, channel=document.source))

    def _show_no_calibration(self, error: str) -> None:
        """Say in the result panel why there is no calibration."""
        if self.document.needs_calibration:
            self.result.show_message("Calibrating…")
        else:
            self.result.show_error(error)

    def _sample_count(self) -> str:
        samples = self.document.result.samples
        drawn = f", all used; {len(samples.rows):,} are drawn" if len(samples.rows) < samples.total else ""
        return f"{samples.total:,} sample{'' if samples.total == 1 else 's'}{drawn}."

    def _exported(self, target: str) -> list[Calibration]:
        """Return the calibrations for `target`: every sensor's if it has slots, or else the shown one."""
        if self.calibration is None:
            raise InputError("There is no calibration to export.")
        every = [each.calibration for each in self.document.results if each.calibration]
        has_own_slots = len({each.sensor.slot for each in every}) == len(every)
        return every if EXPORTS[target].slots and has_own_slots else [self.calibration]

    def _export_text(self, target: str) -> str:
        """Return the text for `target`, one of `EXPORTS` or "json", and show what it needs to take effect."""
        self.shell.banner.dismiss()
        if target == _JSON:
            entries = [each.of_sensor.to_dict() for each in self.document.results]
            return json.dumps(entries[0] if len(entries) == 1 else {"sensors": entries}, indent=2) + "\n"
        try:
            text = export_text(self._exported(target), target)
        except MissingUnitError as error:
            raise InputError(error.message("under Sensor, Unit")) from error
        exported, cautions = self._exported(target), []
        if EXPORTS[
            target
        ].slots:  # The sensors that are not shown go out too, so say what is wrong with them.
            for other in (each for each in self.document.results if each is not self.document.result):
                if other.calibration is None:
                    cautions.append(f"{other.samples.sensor.name} has no calibration, and is left out.")
                elif other.calibration in exported and not other.calibration.is_good:
                    cautions.append(f"{other.samples.sensor.name}: {other.calibration.verdict}")
        if cautions := cautions + export_cautions(exported, target):
            self.shell.banner.show_note(" ".join(cautions))
        return text

    def _copy(self, target: str) -> None:
        text = self._export_text(target)
        if clipboard := QApplication.clipboard():
            clipboard.setText(text)
        self._copied = self.calibration
        self.targets.mark_copied(target)
        if target == _JSON:
            self.shell.status.show_text("Copied as JSON")
            return
        exported = self._exported(target)
        names = f" {', '.join(each.sensor.name for each in exported)}" * (len(self.document.results) > 1)
        formula = export_formula(exported[0], target)
        self.shell.status.show_text(f"Copied{names} for {EXPORTS[target].title}: {formula}")

    def _save(self, target: str) -> None:
        text, export = self._export_text(target), EXPORTS.get(target)
        title, suffix = (export.title, export.suffix) if export else ("JSON", ".json")
        ending = f"-{target if export else 'calibration'}{suffix}"
        if path := self.ask_to_save("Export Calibration", ending, {title: [suffix]}):
            with replacing(path) as scratch:
                scratch.write_text(text, encoding="utf-8")
            self.shell.status.show_text(f"Saved {path}")


class LogWorkspace(SensorWorkspace[LogDocument]):
    def _top_panels(self) -> list[QWidget]:
        return self._use_switch()

    def export_calibration(self) -> None:
        self._save(_JSON)
