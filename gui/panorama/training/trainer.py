"""The window's end of a training. There is one to a window, and it outlives the panoramas that began it."""

from contextlib import suppress
from ctypes import c_bool
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Thread

from PyQt6.QtCore import QObject, QTimer, pyqtSignal
from PyQt6.QtWidgets import QToolButton

from spheroid.core.detection.gldl import Report, Summary
from spheroid.gui.jobs.process import start
from spheroid.gui.panorama.training.document.run import Run
from spheroid.gui.panorama.training.tasks import Message, Request, Stopped, serve_training
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs

_REDRAW_MS = 200
_PATIENCE_SECONDS = 20
"""For a step to end and its checkpoint to be saved. A kill then loses only the steps since the last one."""


class Trainer(QObject):
    changed = pyqtSignal()
    _received = pyqtSignal(object)

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell.window)
        self._shell = shell
        self.request: Request | None = None
        self.run: Run | None = None
        self.process: BaseProcess | None = None
        self._unwanted = c_bool(False)
        self._received.connect(self._receive)
        self._redraw, self._patience = QTimer(self), QTimer(self)
        for timer, act in ((self._redraw, self._announce), (self._patience, self._kill)):
            timer.setSingleShot(True)
            timer.timeout.connect(act)
        self.badge = QToolButton()
        self.badge.setToolTip("Show the training")
        self.badge.clicked.connect(shell.actions["train_detector"].trigger)
        self.badge.clicked.connect(lambda: self.badge.setVisible(self.is_running))
        shell.status.insertPermanentWidget(2, self.badge)
        self.badge.hide()
        shell.quit_guards.append(self._may_quit)
        shell.window.closed.connect(self.shut_down)  # type: ignore[attr-defined]

    @classmethod
    def of(cls, shell: Shell) -> "Trainer":
        return shell.window.findChild(cls) or cls(shell)

    @property
    def is_running(self) -> bool:
        return self.process is not None

    @property
    def is_stopping(self) -> bool:
        return self.is_running and self._unwanted.value

    def start(self, request: Request, run: Run) -> None:
        self.request, self.run = request, run
        self.process, pipe, self._unwanted = start(serve_training)
        self._listener = Thread(target=self._listen, args=(self.process, pipe, request), daemon=True)
        self._listener.start()
        self._announce()

    def stop(self) -> None:
        """It saves a checkpoint first."""
        if self.is_running and not self.is_stopping:
            self._unwanted.value = True
            self._patience.start(1000 * _PATIENCE_SECONDS)
            self._announce()

    def shut_down(self) -> None:
        if self.process:
            self._unwanted.value = True
            self._listener.join(_PATIENCE_SECONDS / 4)
            self._kill()
            self._listener.join()
            self.process = None

    def _kill(self) -> None:
        if self.process:
            self.process.kill()

    def _may_quit(self) -> bool:
        return (
            not self.is_running
            or dialogs.ask(
                self._shell.window,
                "Stop the training and quit?",
                "It can be resumed later, from the same panoramas and the same model folder.",
                {dialogs.Answer.Yes: "Stop and Quit"},
            )
            == dialogs.Answer.Yes
        )

    def _listen(self, process: BaseProcess, pipe: Connection, request: Request) -> None:
        """On a thread, since a large request waits for the new process to read it."""
        outcome = None
        with pipe, suppress(EOFError, OSError):
            pipe.send(request)
            while isinstance(message := pipe.recv(), Report):
                self._received.emit(message)
            outcome = message
        process.join(0 if outcome else 1)  # Once it has answered, it has nothing left to save.
        process.kill()
        process.join()
        crash = f"The training process stopped unexpectedly (exit code {process.exitcode})."
        self._received.emit(outcome or Stopped("" if self._unwanted.value else crash))

    def _receive(self, message: Message) -> None:
        if not self.run or not self.process:
            return
        if isinstance(message, Report):
            self.run.add(message)
            if not self._redraw.isActive():
                self._redraw.start(_REDRAW_MS)
            return
        self.process = None
        self._patience.stop()
        if isinstance(message, Summary):
            self.run.summary = message
        else:
            self.run.failure = message.failure
        self._announce()

    def _announce(self) -> None:
        if run := self.run:
            ending = "finished" if run.summary else "failed" if run.failure else "stopped"
            self.badge.setText(
                f"Training {run.latest.fraction:.0%}" if self.process else f"Training {ending}"
            )
            self.badge.show()
        self.changed.emit()
