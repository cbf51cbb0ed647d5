"""Times every feature through every interface, on fresh inputs of three sizes, as a Markdown table.

Each cell is a process of its own: seconds, and peak gigabytes of main memory. Python's is the second call,
with imports and models loaded; a command's is from start to exit; the window's is from asking for the file
to the picture. For the window, run under `xvfb-run -a -s "-screen 0 1280x800x24"`.
"""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

from features import FEATURES, SIZES
from measuring import peak_megabytes, timed

SPHEROID = [sys.executable, "-m", "spheroid.main"]
INTERFACES = ("python", "command", "window", "peer")
_PATIENCE_SECONDS = 600
_LONG_SECONDS = 3
"""A first call that takes longer is not repeated: what it spent on getting ready hardly shows."""


def do_one(task: str, name: str, size: int, arguments: argparse.Namespace) -> None:
    """In a process of its own. Prints the seconds, then the peak megabytes of each process."""
    feature = FEATURES[name]
    if task == "write":
        feature.write(size, arguments.seed)
    elif task == "window":
        from window_harness import running

        with running() as bench:
            bench.window.worker.device = arguments.device
            seconds, others = timed(lambda: feature.window(bench))
            status = Path(f"/proc/{bench.window.worker.process_id}/status").read_text()
            print(seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1000, others, peak_megabytes())
    elif job := feature.python(arguments.device) if task == "python" else feature.peer(arguments.peer):
        first, _ = timed(job)
        is_settled = first > _LONG_SECONDS and arguments.device == "cpu" and task == "python"
        print(first if is_settled else timed(job, runs=3 if first < 1 else 1)[0], peak_megabytes())


def measure(command: list[str], folder: str, *, times_itself: bool) -> tuple[float | None, str]:
    """The seconds, if it finished, and the text of its cell."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        (alarm := Timer(_PATIENCE_SECONDS, process.send_signal, [signal.SIGALRM])).start()
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        alarm.cancel()
    seconds, peaks = time.perf_counter() - started, [peak_megabytes(usage)]
    if status:
        return None, f"over {_PATIENCE_SECONDS} s" if seconds >= _PATIENCE_SECONDS else "FAILED"
    if times_itself:
        if not printed:
            return None, ""
        seconds, *peaks = map(float, printed.splitlines()[-1].split())
    return seconds, f"{seconds:#.3g}".rstrip(".") + f" s, {sum(peaks) / 1000:.1f} GB"


def row(name: str, label: str, arguments: argparse.Namespace) -> list[str]:
    feature, seconds, cells = FEATURES[name], {}, dict.fromkeys(arguments.interfaces, "")
    size = feature.sizes[label]
    again = [sys.executable, str(Path(__file__).absolute()), "--device", arguments.device]
    again += ["--seed", str(arguments.seed), *(["--peer", str(arguments.peer)] if arguments.peer else [])]
    with TemporaryDirectory() as folder:
        subprocess.run([*again, "--one", "write", name, str(size)], cwd=folder, check=True)
        for interface in arguments.interfaces:
            if not getattr(feature, interface) or (interface == "peer" and label not in ("small", "medium")):
                continue
            command = [*again, "--one", interface, name, str(size)]
            if interface == "command":
                filled = feature.command.replace("DEVICE", arguments.device).replace("SIZE", str(size))
                command = [*SPHEROID, *filled.split()]
            seconds[interface], cells[interface] = measure(
                command, folder, times_itself=interface != "command"
            )
    if seconds.get("peer") and seconds.get("python"):
        cells["peer"] += f": {seconds['peer'] / seconds['python']:.1f} times as long"
    return [name, f"{size:,} {feature.unit}", *cells.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="a new one each time")
    parser.add_argument("--peer", type=lambda text: Path(text).absolute(), help="a checkout of EMS")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        task, name, size = arguments.one
        return do_one(task, name, int(size), arguments)

    print(f"Device {arguments.device}, seed {arguments.seed}")
    if "command" in arguments.interfaces:
        for title, command in (
            ("--help", [*SPHEROID, "--help"]),
            ("import torch", [sys.executable, "-c", "import torch"]),
        ):
            print(
                f"{title}: {timed(lambda command=command: subprocess.check_output(command), runs=3)[0]:.2f} s"
            )
    print(f"\n| Feature | Input | {' | '.join(map(str.capitalize, arguments.interfaces))} |")
    print("|---" * (2 + len(arguments.interfaces)) + "|")
    for name in arguments.features:
        for label in arguments.sizes:
            if label in FEATURES[name].sizes:
                print(f"| {' | '.join(row(name, label, arguments))} |", flush=True)
    return None


if __name__ == "__main__":
    main()
