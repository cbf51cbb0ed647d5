from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def logs():
    """Return the module of generated logs and baselines that the benchmark uses."""
    return SimpleNamespace(**run_path(str(Path(__file__).parents[2] / "benchmarks" / "sensor_logs.py")))


@pytest.fixture(scope="session")
def flight():
    """Return the module that writes flight logs for the benchmark."""
    return SimpleNamespace(**run_path(str(Path(__file__).parents[2] / "benchmarks" / "flight_logs.py")))
