import os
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
