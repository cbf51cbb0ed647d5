"""Each feature's input, and how it is done from Python, the command line and the window.

Imports are local, so that a process that is being measured loads only what its job needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from window_harness import Bench

Job = Callable[[], object]


@dataclass(frozen=True)
class Feature:
    unit: str
    sizes: tuple[int, int, int]
    """Small, usual, and ten times that."""
    write: Callable[[int, int], None]
    """Makes an input of a size from a seed, in the working folder."""
    python: Callable[[str], Job] | None = None
    """Gets ready for a device, and returns the job."""
    command: str = ""
    window: Callable[["Bench"], object] | None = None
    peer: Callable[[Path | None], Job | None] | None = None
    """As `python`, given the checkout of EMS if there is one."""


def write_cloud(name: str, size: int, seed: int) -> None:
    import numpy as np

    from spheroid.core.fitting.synthetic import make_scene
    from spheroid.core.io.ply import write_ply

    points = make_scene(count=size, outlier_share=0.5, seed=seed).points
    writers = {".npy": np.save, ".ply": write_ply, ".csv": partial(np.savetxt, fmt="%.5f", delimiter=",")}
    writers[Path(name).suffix](Path(name), points)


def write_three_shapes(size: int, seed: int) -> None:
    import numpy as np

    from spheroid.core.fitting.synthetic import make_scene

    scenes = [
        make_scene(shape, count=size // 3, outlier_share=0.1, seed=seed + place).points + 12 * place
        for place, shape in enumerate(("plane", "cylinder", "sphere"))
    ]
    np.save("scan.npy", np.concatenate(scenes))


def write_log(size: int, seed: int) -> None:
    import numpy as np
    from sensor_logs import Sensor

    np.savetxt("log.csv", Sensor(seed).tumble(size), "%.2f", ",", header="mag_x,mag_y,mag_z", comments="")


def write_panoramas(count: int, width: int, seed: int) -> None:
    from PIL import Image

    from spheroid.core.io.boxes import write_boxes
    from spheroid.resources.lake_generator import generate_panorama

    images = {}
    for number in range(count):
        pixels, images[Path(f"{number}.jpg").absolute()] = generate_panorama(seed, number, min(width, 1024))
        Image.fromarray(pixels).resize((width, width // 2)).save(f"{number}.jpg", quality=90)
    write_boxes(Path("boxes.json"), images)


def write_labels(size: int, seed: int) -> None:
    import inputs

    from spheroid.core.io.boxes import write_boxes

    inputs.reseed(seed)
    for name, images in zip(("truth.json", "found.json"), inputs.truth_and_predictions(size), strict=True):
        write_boxes(
            Path(name), {Path(f"{number}.jpg").absolute(): each for number, each in enumerate(images)}
        )


def write_pairs(size: int, seed: int) -> None:
    import inputs
    import numpy as np

    inputs.reseed(seed)
    boxes = inputs.scattered(size)
    np.save("pairs.npy", [boxes.numpy(), inputs.jittered(boxes).numpy()])


def fit_array(device: str) -> Job:
    import numpy as np

    from spheroid.core.fitting import fit

    return partial(fit, np.load("scan.npy"), device=device)


def fit_by_ems(checkout: Path | None) -> Job | None:
    import numpy as np
    from ellipsoids import load_ems

    return partial(load_ems(checkout), np.load("scan.npy")) if checkout else None


def fit_file(name: str, device: str, count: int = 1, **options: Any) -> Job:
    from spheroid.core.fitting import fit_many
    from spheroid.core.io.clouds import read_cloud

    return lambda: fit_many(read_cloud(name).points, count, device=device, **options)


def calibrate_log(device: str) -> Job:
    from spheroid.core.calibration import calibrate
    from spheroid.core.io.logs import read_log

    return lambda: calibrate(read_log("log.csv"), device=device)


def overlap_pairs(device: str) -> Job:
    import numpy as np
    import torch

    from spheroid.core.device import pick_device
    from spheroid.core.sphere import iou

    first, second = torch.from_numpy(np.load("pairs.npy")).to(pick_device(device))
    return lambda: float(iou(first, second).mean())  # The number makes a GPU finish.


def overlap_by_spherely(_: Path | None) -> Job:
    import numpy as np
    import torch
    from boxes import peer_iou, polygons

    return partial(peer_iou, *map(polygons, torch.from_numpy(np.load("pairs.npy"))))


def evaluate_labels(device: str) -> Job:
    from spheroid.core.device import pick_device
    from spheroid.core.io.boxes import read_boxes
    from spheroid.core.sphere import average_precision

    def job() -> object:
        truth, found = (list(read_boxes(Path(name)).values()) for name in ("truth.json", "found.json"))
        return average_precision(truth, found, device=pick_device(device))

    return job


def convert_labels(_: str) -> Job:
    from spheroid.core.io.box_formats import read_dataset, write_dataset

    return lambda: write_dataset(Path("coco.json"), read_dataset(Path("truth.json")), "pandora")


def detect_objects(quality: str, device: str) -> Job:
    from spheroid.core.detection import DetectOptions, detect, load_detector
    from spheroid.core.io.images import read_panorama

    detector = load_detector(device=device)
    return lambda: detect(read_panorama(Path("0.jpg")), detector, DetectOptions(quality=quality))


def train_briefly(device: str) -> Job:
    from spheroid.core.detection.gldl import TrainOptions, train
    from spheroid.core.io.boxes import read_boxes

    options = TrainOptions(steps=20, backbone="tiny", device=device)
    return lambda: train(read_boxes(Path("boxes.json")), Path("model"), options, overwrite=True)


def in_window(name: str, *steps: Callable[[Any], object]) -> Callable[["Bench"], None]:
    """Opens a file, and does each of the steps to its workspace."""

    def job(bench: "Bench") -> None:
        bench.window.desk.open([Path(name).absolute()])
        bench.wait()
        for step in steps:
            step(bench.window.desk.current)
            bench.wait()
        bench.time_to_frame(bench.window.view.repaint_scene)

    return job


def setting(**options: object) -> Callable[[Any], None]:
    def step(workspace: Any) -> None:
        from dataclasses import replace

        state = workspace.document.state
        workspace.history.change("Options", replace(state, options=replace(state.options, **options)))

    return step


def fitting(name: str, sizes: tuple[int, int, int], write: Any = None, **options: Any) -> Feature:
    flags = "".join(f" --{key} {value}" for key, value in options.items())
    return Feature(
        "points",
        sizes,
        write or partial(write_cloud, name),
        partial(fit_file, name, **options),
        f"fit {name}{flags} --json --device DEVICE",
        in_window(name, *([setting(**options)] if options else [])),
    )


def detecting(quality: str) -> Feature:
    return Feature(
        "pixels wide",
        WIDTHS,
        partial(write_panoramas, 1),
        partial(detect_objects, quality),
        f"detect 0.jpg --quality {quality} --json --device DEVICE",
        in_window("0.jpg", setting(quality=quality), lambda workspace: workspace.detect()),
    )


POINTS, IMAGES, WIDTHS = (1000, 10**6, 10**7), (10, 300, 3000), (1024, 4096, 12_952)
FEATURES = {
    "fit-array": Feature("points", POINTS, partial(write_cloud, "scan.npy"), fit_array, peer=fit_by_ems),
    "fit-ply": fitting("scan.ply", POINTS),
    "fit-csv": fitting("scan.csv", (1000, 200_000, 2_000_000)),
    "fit-many": fitting("scan.npy", (3000, 300_000, 3_000_000), write_three_shapes, count=5, shape="auto"),
    "fit-template": fitting("scan.npy", (1000, 100_000, 10**6), method="template"),
    "calibrate": Feature(
        "rows",
        (500, 25_000, 250_000),
        write_log,
        calibrate_log,
        "calibrate log.csv --json --device DEVICE",
        in_window("log.csv"),
    ),
    "iou": Feature("pairs", (1000, 500_000, 5_000_000), write_pairs, overlap_pairs, peer=overlap_by_spherely),
    "evaluate": Feature(
        "images",
        IMAGES,
        write_labels,
        evaluate_labels,
        "evaluate truth.json found.json --json --device DEVICE",
    ),
    "convert": Feature(
        "images", IMAGES, write_labels, convert_labels, "convert truth.json out.json --to pandora"
    ),
    "detect-preview": detecting("preview"),
    "detect": detecting("standard"),
    "train-20-steps": Feature(
        "images",
        (10, 150, 1500),
        lambda size, seed: write_panoramas(size, 512, seed),
        train_briefly,
        "train boxes.json --output model --overwrite --steps 20 --backbone tiny --json --device DEVICE",
    ),
    "render-cloud": Feature(
        "points", POINTS, partial(write_cloud, "scan.ply"), command="render scan.ply out.png"
    ),
    "render-panorama": Feature(
        "pixels wide",
        WIDTHS,
        partial(write_panoramas, 1),
        command="render 0.jpg out.png --boxes boxes.json",
        window=in_window("boxes.json"),
    ),
}
