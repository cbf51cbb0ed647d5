"""Calibrating each of a log's sensors, and checking saved calibrations on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from spheroid.core.calibration.api import calibrate
from spheroid.core.calibration.checking import check
from spheroid.core.calibration.options import CalibrationOptions
from spheroid.core.calibration.saved import SavedCalibration, calibration_for
from spheroid.core.device import pick_device
from spheroid.core.errors import InputError
from spheroid.core.progress import Progress, silent, sub_progress
from spheroid.core.records.calibrations import Check, Log, SensorResult


def calibrate_sensors(
    logs: Sequence[Log],
    saved: Sequence[SavedCalibration] = (),
    *,
    progress: Progress = silent,
    **options: Any,
) -> list[SensorResult]:
    """Return each log's calibration, or the reason why it has none. `options` are those of `calibrate`.

    With `saved` calibrations, each result also says whether its sensor's still holds.
    """
    settings = CalibrationOptions(**options)
    pick_device(settings.device, prefer_gpu=False)  # A bad option is no fault of one sensor.
    results = []
    for number, log in enumerate(logs):
        report = sub_progress(progress, number / len(logs), (number + 1) / len(logs))
        try:
            result = SensorResult(log.sensor, calibrate(log, progress=report, **options))
        except InputError as error:
            result = SensorResult(log.sensor, None, str(error))
        if saved:
            try:
                own = calibration_for(log.sensor, saved, is_alone=len(logs) == 1)
                checked = check(own, replace(log, unit=settings.unit or log.unit), result.calibration)
            except InputError as error:
                checked = Check(None, str(error))
            result = replace(result, check=checked)
        results.append(result)
    return results
