"""The status bar's button that shows the device and changes it."""

from collections.abc import Mapping
from functools import partial

from PyQt6.QtCore import QSettings
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu, QToolButton

from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.worker import Job, Worker


class DeviceButton(QToolButton):
    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._worker = worker
        self._devices: Mapping[str, str] = {}
        self.choices = QMenu("De&vice", self)
        self.setObjectName("device")
        self.setMenu(self.choices)
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setToolTip("Where fits and detections are computed. Automatic keeps small jobs on the CPU.")
        self.setText("Device")
        # It goes before every other job, so none is sent to a device that has since been removed.
        worker.submit(Job("", tasks.list_devices, self._fill_menu, self.setText))

    def _fill_menu(self, devices: Mapping[str, str]) -> None:
        self._devices = devices
        for name, description in devices.items():
            action = QAction(f"Automatic: {description}" if name == "auto" else description, self)
            action.setData(name)
            action.setCheckable(True)
            action.triggered.connect(partial(self._choose, name))
            self.choices.addAction(action)
        remembered = QSettings().value("device")
        self._use(remembered if remembered in devices else "auto")

    def _choose(self, name: str) -> None:
        QSettings().setValue("device", name)
        self._use(name)

    def _use(self, name: str) -> None:
        self._worker.device = name
        self.setText(f"Device: {self._devices[name]}")
        for action in self.choices.actions():
            action.setChecked(action.data() == name)
