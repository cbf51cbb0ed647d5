"""Whatever goes wrong in a save, the earlier file stays whole."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from spheroid.core.errors import InputError
from spheroid.core.fitting import fit_many
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io import exports
from spheroid.core.io.atomic import remove_scratch, replacing
from spheroid.core.io.box_formats import FORMATS, write_dataset
from spheroid.core.io.logs import write_samples
from spheroid.core.records.boxes import Box, Dataset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions and signals")

POINTS = make_cloud().points


@pytest.fixture(scope="module")
def found():
    return fit_many(POINTS, 1)


def save(path, found, **progress):
    if path.stem == "shapes":
        exports.write_shapes(path, found)
    elif path.stem == "points":
        exports.write_points(path, POINTS, found, **progress)
    elif path.stem == "samples":
        write_samples(path, POINTS, inlier_probability=np.ones(len(POINTS)), **progress)
    else:
        write_dataset(path, Dataset({path.with_name("room.jpg"): [Box(1, 2, 3, 4)]}), path.stem)


@pytest.mark.parametrize(
    "name",
    [
        *(f"shapes{suffix}" for suffix in exports.SHAPE_SUFFIXES),
        *(f"points{suffix}" for suffix in exports.POINT_SUFFIXES),
        *(f"{name}.json" for name, format in FORMATS.items() if format.suffix == ".json"),
        "samples.csv",
    ],
)
def test_a_disk_that_fills_up_leaves_the_earlier_file(name, found, rationed, tmp_path):
    path = tmp_path / name
    save(path, found)
    earlier = path.read_bytes()
    for room in 10, len(earlier) - 1:
        with rationed("RLIMIT_FSIZE", room), pytest.raises(InputError, match=f"{name}: cannot be written"):
            save(path, found)
        assert path.read_bytes() == earlier
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["points.csv", "points.ply", "samples.csv"])
def test_cancelling_at_the_last_moment_leaves_the_earlier_file(name, found, tmp_path):
    def cancel(fraction, message):
        if fraction == 1:
            raise KeyboardInterrupt

    (path := tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        save(path, found, progress=cancel)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "earlier"}


def run_after_imports(script, folder):
    imports = "import os; from pathlib import Path; from spheroid.core.io.atomic import replacing"
    return subprocess.run(
        [sys.executable, "-c", f"{imports}\n{script}"], cwd=folder, capture_output=True, text=True
    )


def test_a_kill_leaves_the_earlier_file(tmp_path):
    (tmp_path / "work.json").write_text("earlier")
    script = "with replacing(Path('work.json')) as new: new.write_text('half'); os.kill(os.getpid(), 9)"
    killed = run_after_imports(f"print(os.getpid(), flush=True)\n{script}", tmp_path)
    assert killed.returncode == -9
    remove_scratch(tmp_path, os.getpid())
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["earlier", "half"]
    remove_scratch(tmp_path, int(killed.stdout))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o555, 0o666), (0o777, 0o444)])
def test_what_is_read_only_is_left_alone(folder_mode, file_mode):
    with TemporaryDirectory() as name:  # Unlike pytest's, an ordinary user can reach it.
        path = Path(name, "work.json")
        path.write_text("earlier")
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        # Permissions do not bind root.
        script = (
            "os.getuid() or os.setuid(65534)\nwith replacing(Path('work.json')) as new: new.write_text('new')"
        )
        assert "InputError: work.json: cannot be written" in run_after_imports(script, name).stderr
        assert path.read_text() == "earlier"


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "work.json"
    path.touch(0o600)
    with replacing(path) as scratch:
        scratch.write_text("secret")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.json")
    with pytest.raises(InputError, match="pipe or a device"), replacing(path):
        pass
    assert path.is_fifo()
