"""Each feature's input, and how it is done from Python, the command line and the window.

Imports are local, so that a process that is being measured loads only what its job needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import window_jobs
from window_jobs import in_window, setting

if TYPE_CHECKING:
    from window_harness import Bench

Workload = Callable[[], object]
SIZES = ("small", "medium", "usual", "large")
"""Large is ten times usual. A peer runs only up to medium, which is the most that it does in good time."""


@dataclass(frozen=True)
class Feature:
    unit: str
    sizes: dict[str, int]
    """By their names in `SIZES`."""
    write: Callable[[int, int], None]
    """Makes an input of a size from a seed, in the working folder."""
    python: Callable[[str], Workload] | None = None
    """Gets ready for a device, and returns the job."""
    command: str = ""
    """The arguments, in which DEVICE and SIZE are filled in."""
    window: Callable[["Bench"], float] | None = None
    peer: Callable[[Path | None], Workload | None] | None = None
    """As `python`, given the checkout of EMS if there is one."""


def three(small: int, usual: int, large: int) -> dict[str, int]:
    return {"small": small, "usual": usual, "large": large}


def write_cloud(name: str, size: int, seed: int) -> None:
    import numpy as np

    from spheroid.core.fitting.synthetic import make_cloud
    from spheroid.core.io.clouds.ply import write_ply

    points = make_cloud(count=size, outlier_share=0.5, seed=seed).points
    writers = {".npy": np.save, ".ply": write_ply, ".csv": partial(np.savetxt, fmt="%.5f", delimiter=",")}
    writers[Path(name).suffix](Path(name), points)


def write_three_shapes(size: int, seed: int) -> None:
    import numpy as np

    from spheroid.core.fitting.synthetic import make_cloud

    scenes = [
        make_cloud(shape, count=size // 3, outlier_share=0.1, seed=seed + place).points + 12 * place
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

    write_panoramas(1, 1024, seed)
    for number in range(1, size):  # The window needs the images too.
        Path(f"{number}.jpg").hardlink_to("0.jpg")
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


def fit_array(device: str) -> Workload:
    import numpy as np

    from spheroid.core.fitting import fit

    return partial(fit, np.load("scan.npy"), device=device)


def fit_by_ems(checkout: Path | None) -> Workload | None:
    import numpy as np
    from ellipsoids import load_ems

    return partial(load_ems(checkout), np.load("scan.npy")) if checkout else None


def fit_file(name: str, device: str, count: int = 1, **options: Any) -> Workload:
    from spheroid.core.fitting import fit_many
    from spheroid.core.io.clouds import read_cloud

    return lambda: fit_many(read_cloud(name).points, count, device=device, **options)


def calibrate_log(device: str) -> Workload:
    from spheroid.core.calibration import calibrate
    from spheroid.core.io.logs import read_log

    return lambda: calibrate(read_log("log.csv"), device=device)


def overlap_pairs(device: str) -> Workload:
    import numpy as np
    import torch

    from spheroid.core.device import pick_device
    from spheroid.core.sphere import iou

    first, second = torch.from_numpy(np.load("pairs.npy")).to(pick_device(device))
    return lambda: float(iou(first, second).mean())  # The number makes a GPU finish.


def overlap_by_spherely(_: Path | None) -> Workload:
    import numpy as np
    import torch
    from boxes import peer_iou, polygons

    return partial(peer_iou, *map(polygons, torch.from_numpy(np.load("pairs.npy"))))


def evaluate_labels(device: str) -> Workload:
    from spheroid.core.device import pick_device
    from spheroid.core.io.boxes import read_boxes
    from spheroid.core.sphere import average_precision

    def job() -> object:
        truth, found = (list(read_boxes(Path(name)).values()) for name in ("truth.json", "found.json"))
        return average_precision(truth, found, device=pick_device(device))

    return job


def convert_labels(_: str) -> Workload:
    from spheroid.core.io.box_formats import read_dataset, write_dataset

    return lambda: write_dataset(Path("coco.json"), read_dataset(Path("truth.json")), "pandora")


def detect_objects(quality: str, device: str) -> Workload:
    from spheroid.core.detection import DetectOptions, detect, load_detector
    from spheroid.core.io.images import read_panorama

    detector = load_detector(device=device)
    return lambda: detect(read_panorama(Path("0.jpg")), detector, DetectOptions(quality=quality))


def train_briefly(device: str) -> Workload:
    from spheroid.core.detection.gldl import TrainOptions, train
    from spheroid.core.io.boxes import read_boxes

    options = TrainOptions(steps=20, backbone="tiny", device=device)
    return lambda: train(read_boxes(Path("boxes.json")), Path("model"), options, overwrite=True)


def fitting(name: str, sizes: dict[str, int], write: Any = None, **options: Any) -> Feature:
    flags = "".join(f" --{key} {value}" for key, value in options.items())
    return Feature(
        "points",
        sizes,
        write or partial(write_cloud, name),
        partial(fit_file, name, **options),
        f"fit {name}{flags} --json --device DEVICE",
        in_window(name, *([setting(**options)] if options else [])),
    )


def detecting(quality: str, sizes: dict[str, int]) -> Feature:
    return Feature(
        "pixels wide",
        sizes,
        partial(write_panoramas, 1),
        partial(detect_objects, quality),
        f"detect 0.jpg --quality {quality} --json --device DEVICE",
        in_window("0.jpg", setting(quality=quality), window_jobs.detect),
    )


POINTS, IMAGES, WIDTHS = three(1000, 10**6, 10**7), three(10, 300, 3000), three(1024, 4096, 12_952)
FEATURES = {
    "fit-array": Feature(
        "points", POINTS | {"medium": 100_000}, partial(write_cloud, "scan.npy"), fit_array, peer=fit_by_ems
    ),
    "fit-ply": fitting("scan.ply", POINTS),
    "fit-csv": fitting("scan.csv", three(1000, 200_000, 2_000_000)),
    "fit-many": fitting(
        "scan.npy", three(3000, 300_000, 3_000_000), write_three_shapes, count=5, shape="auto"
    ),
    "fit-template": fitting("scan.npy", three(1000, 100_000, 10**6), method="template"),
    "calibrate": Feature(
        "rows",
        three(500, 25_000, 250_000),
        write_log,
        calibrate_log,
        "calibrate log.csv --json --device DEVICE",
        in_window("log.csv"),
    ),
    "iou": Feature(
        "pairs",
        three(1000, 500_000, 5_000_000) | {"medium": 100_000},
        write_pairs,
        overlap_pairs,
        peer=overlap_by_spherely,
    ),
    "evaluate": Feature(
        "images",
        IMAGES,
        write_labels,
        evaluate_labels,
        "evaluate truth.json found.json --json --device DEVICE",
        in_window("found.json", window_jobs.compare_with_truth),
    ),
    "convert": Feature(
        "images",
        IMAGES,
        write_labels,
        convert_labels,
        "convert truth.json out.json --to pandora",
        in_window("truth.json", window_jobs.export_as_pandora),
    ),
    "detect-preview": detecting("preview", WIDTHS),
    "detect": detecting("standard", WIDTHS),
    "detect-best": detecting("best", {"usual": WIDTHS["usual"]}),
    "train-20-steps": Feature(
        "images",
        three(10, 150, 1500),
        lambda size, seed: write_panoramas(size, 512, seed),
        train_briefly,
        "train boxes.json --output model --overwrite --steps 20 --backbone tiny --json --device DEVICE",
        in_window("boxes.json", window_jobs.training(steps=20, backbone="tiny")),
    ),
    "generate": Feature(
        "images", {"small": 10, "usual": 150}, lambda *_: None, command="generate lakes --count SIZE --json"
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
