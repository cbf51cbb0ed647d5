import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from spheroid.core.errors import InputError
from spheroid.core.progress import silent
from spheroid.gui.jobs import worker as worker_module
from spheroid.gui.jobs.process import run_in_subprocess
from spheroid.gui.jobs.worker import Job, Worker


@pytest.fixture
def worker(app):
    worker = Worker()
    yield worker
    worker.shut_down()


@pytest.fixture
def finish(worker, qtbot):
    return lambda: qtbot.waitUntil(lambda: worker.is_idle, timeout=60_000)


def test_jobs_run_in_order_in_one_other_process(worker, finish, stand_ins):
    results = []
    for task in (stand_ins.process_id, partial(stand_ins.answer, "between"), stand_ins.process_id):
        worker.submit(Job("Job", task, results.append))
    finish()
    assert results == [worker.process_id, "between", worker.process_id]
    assert worker.process_id != os.getpid()


def test_a_replaced_job_is_never_heard_of_even_if_it_finishes(worker, finish, stand_ins, tmp_path):
    heard, gate = [], tmp_path / "gate"

    def submit(task, channel):
        worker.submit(
            Job("Job", task, heard.append, heard.append, partial(heard.append, "cancelled"), channel)
        )

    submit(partial(stand_ins.answer_when, gate, "running"), "fit")
    submit(partial(stand_ins.answer, "waiting"), "fit")
    submit(partial(stand_ins.answer, "unrelated"), "other")
    submit(partial(stand_ins.answer, "newest"), "fit")
    gate.touch()
    finish()
    assert heard == ["unrelated", "newest"]


def test_a_job_can_let_the_running_one_finish_and_replace_only_the_waiting(worker, finish, stand_ins):
    heard = []
    for name in ("running", "waiting", "newest"):
        worker.submit(
            Job("Job", partial(stand_ins.answer, name), heard.append, channel="fit", lets_running_finish=True)
        )
    finish()
    assert heard == ["running", "newest"]


@pytest.mark.parametrize(("task", "survives"), [("until_cancelled", True), ("deaf", False)])
def test_cancel_stops_a_job_whether_or_not_it_listens(
    worker, finish, qtbot, stand_ins, monkeypatch, task, survives
):
    monkeypatch.setattr(worker_module, "_KILL_TIMEOUT_MS", 60_000 if survives else 50)
    heard = []
    with qtbot.waitSignal(
        worker.progressed, timeout=60_000, check_params_cb=lambda share, _: share is not None
    ):
        worker.submit(
            Job(
                "Job",
                getattr(stand_ins, task),
                heard.append,
                heard.append,
                partial(heard.append, "cancelled"),
            )
        )
    first = worker.process_id
    worker.cancel()
    worker.submit(Job("Job", partial(stand_ins.answer, "next"), heard.append))
    finish()
    assert heard == ["cancelled", "next"]
    assert (worker.process_id == first) == survives


def test_a_job_with_extra_time_to_stop_is_not_killed(worker, finish, qtbot, stand_ins, monkeypatch, tmp_path):
    monkeypatch.setattr(worker_module, "_KILL_TIMEOUT_MS", 10)
    worker.submit(Job("Job", partial(stand_ins.answer_when, tmp_path / "gate", 1), extra_cancel_ms=60_000))
    first = worker.process_id
    worker.cancel()
    qtbot.wait(200)
    (tmp_path / "gate").touch()
    finish()
    assert worker.process_id == first


def test_a_bug_or_a_crash_fails_one_job_and_the_next_runs(worker, finish, stand_ins):
    results, errors = [], []
    for task in (stand_ins.fault, stand_ins.crash, partial(stand_ins.answer, "next")):
        worker.submit(Job("Job", task, results.append, errors.append))
    finish()
    assert results == ["next"]
    assert errors[0] == "Unexpected ZeroDivisionError: a bug"
    assert "stopped unexpectedly (exit code 3)" in errors[1]


def test_a_job_that_ends_at_once_reports_no_progress(worker, finish, stand_ins, monkeypatch):
    monkeypatch.setattr(worker_module, "_PROGRESS_DELAY_MS", 60_000)
    shares = []
    worker.progressed.connect(lambda share, _: shares.append(share))
    worker.submit(Job("Job", stand_ins.brief))
    finish()
    assert shares == [None]


@pytest.mark.parametrize("end", [Worker.cancel, Worker.shut_down])
def test_a_killed_export_leaves_only_the_earlier_file(
    worker, finish, qtbot, stand_ins, monkeypatch, tmp_path, end
):
    monkeypatch.setattr(worker_module, "_KILL_TIMEOUT_MS", 50)
    target = tmp_path / "points.csv"
    target.write_text("earlier")
    worker.submit(Job("Saving", partial(stand_ins.deaf_writer, target), output_folder=tmp_path))
    qtbot.waitUntil(lambda: len(list(tmp_path.iterdir())) == 2, timeout=60_000)
    end(worker)
    finish()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_task_in_a_subprocess_gives_its_progress_and_its_result_or_says_why_not(stand_ins):
    heard = []
    run_in_subprocess(
        stand_ins.brief, "cpu", lambda *report: heard.append(report), partial(heard.append, "meanwhile")
    )
    assert heard == ["meanwhile", (0.5, "Half done")]
    assert run_in_subprocess(stand_ins.device, "cpu", silent, list) == "cpu"
    for task, cause in ((stand_ins.fault, "a bug"), (stand_ins.crash, "exit code 3")):
        with pytest.raises(InputError, match=cause):
            run_in_subprocess(task, "cpu", silent, list)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_process_leaves_ctrl_c_to_its_parent_and_ends_quietly_with_it(tmp_path):
    script = """
import os, signal, sys, time
from functools import partial
from pathlib import Path
import stand_ins
from spheroid.gui.jobs.process import run_in_subprocess

def meanwhile():
    time.sleep(0.1)  # The other process is still importing.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.killpg(0, signal.SIGINT)

run_in_subprocess(partial(stand_ins.deaf_writer, Path(sys.argv[1])), "cpu", print, meanwhile)
"""
    command = [sys.executable, "-c", script, tmp_path / "points.csv"]
    parent = subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        while parent.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        parent.kill()
        assert parent.communicate(timeout=30)[1] == b""  # It waits for all who share the pipe.
    finally:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)
    assert not any(tmp_path.iterdir())
