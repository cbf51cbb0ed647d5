import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import pytest

from spheroid.core.fitting.synthetic import make_cloud

ROOT = Path(__file__).parents[1]
PACKAGES = ("cli", "core", "gui", "resources")
OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A fresh repository of the sources, so that building leaves nothing in the real one."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "main.py", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Sources"]:
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", folder, checkout], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_resource_and_nothing_else(wheel):
    sources = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file()]
    expected = {f"spheroid/{path.relative_to(ROOT).as_posix()}" for path in sources if path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected | {"spheroid/main.py"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_fits_a_cloud_outside_the_checkout(source, wheel, checkout, tmp_path):
    requirement = wheel if source == "wheel" else f"git+{checkout.as_uri()}"
    target, scene = tmp_path / "site", make_cloud(outlier_share=0.3)
    subprocess.run([sys.executable, "-m", "pip", "install", *OFFLINE, "-t", target, requirement], check=True)
    np.savetxt(tmp_path / "scan.xyz", scene.points)
    # Without `site`, the libraries are on the path but the editable install of the checkout is not.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), sysconfig.get_path("purelib")])}
    command = [sys.executable, "-S", "-m", "spheroid.main", "fit", "scan.xyz", "--json"]
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True).stdout
    assert json.loads(output)["shapes"][0]["semi_axes"] == pytest.approx(scene.truth.semi_axes, abs=0.01)
