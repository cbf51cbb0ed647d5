import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which belong to other people and so live outside the project."""
    folder = Path(os.environ.get("SPHEROID_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("SPHEROID_TEST_DATA names no folder")
    return folder


@pytest.fixture
def rationed():
    """Makes a block in which the system holds this process to a limit, such as `RLIMIT_FSIZE`."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's limits")
    import resource

    @contextmanager
    def ration(name, amount):
        before = resource.getrlimit(getattr(resource, name))
        resource.setrlimit(getattr(resource, name), (amount, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(getattr(resource, name), before)

    return ration


@pytest.fixture
def capped(rationed):
    """Makes a block that may take 300 MB more memory, and 20 s more of the processor, which ends the run."""

    @contextmanager
    def cap():
        held = int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE")
        with (
            rationed("RLIMIT_DATA", held + 300_000_000),
            rationed("RLIMIT_CPU", int(sum(os.times()[:2])) + 20),
        ):
            yield

    return cap


@pytest.fixture
def spheroid(capfd):
    """Runs the command line in this process; returns its exit status, standard output and standard error."""
    from spheroid.main import main

    def run(*arguments):
        capfd.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        return status, *capfd.readouterr()

    return run
