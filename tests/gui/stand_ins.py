"""Tasks for the worker whose timing and outcome a test controls. The worker imports this by name."""

import os
import sys
import time

from spheroid.core.io.atomic import replacing


def answer(value, store, progress):
    return value


def process_id(store, progress):
    return os.getpid()


def device(store, progress):
    return store.device


def has_opengl(store, progress):
    return "vtkmodules.vtkRenderingOpenGL2" in sys.modules


def until_cancelled(store, progress):
    while True:
        progress(0.25, "Going round")
        time.sleep(0.01)


def search_until_cancelled(source, request, store, progress, **options):
    """The real fit, held once it has found three shapes."""
    from spheroid.gui.cloud import tasks

    def hold(fraction, message):
        if "3 found" in message:
            until_cancelled(store, progress)

    return tasks.fit(source, request, store, hold, **options)


def deaf(store, progress):
    progress(0.5, "Not listening")
    time.sleep(600)


def answer_when(path, value, store, progress):
    """It never reports, so it finishes even when it is no longer wanted."""
    while not path.exists():
        time.sleep(0.01)
    return value


def crash(store, progress):
    os._exit(3)


def fault(store, progress):
    raise ZeroDivisionError("a bug")


def detect(found, source, options, store, progress):
    return found


def brief(store, progress):
    progress(0.5, "Half done")


def deaf_writer(path, store, progress):
    with replacing(path):
        deaf(store, progress)
