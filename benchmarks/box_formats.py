"""How well Pascal VOC labels survive a trip through each pixel format: `box_formats.py FOLDER`."""

import sys
import tempfile
import time
from pathlib import Path

import torch

from spheroid.core.io.box_formats import PIXEL_FORMATS, read_dataset, write_dataset
from spheroid.core.records.boxes import Dataset
from spheroid.core.sphere import iou


def angles(dataset: Dataset) -> torch.Tensor:
    boxes = [box for _, listed in sorted(dataset.images.items()) for box in listed]
    return torch.tensor([box.angles for box in boxes], dtype=torch.float64)


def main() -> None:
    original = read_dataset(Path(sys.argv[1]))
    print(f"{len(original.boxes):,} boxes in {len(original.images):,} images")
    with tempfile.TemporaryDirectory() as folder:
        for format in PIXEL_FORMATS:
            start = time.perf_counter()
            write_dataset(Path(folder, format), original, format)
            back = read_dataset(Path(folder, format))
            seconds = time.perf_counter() - start
            least = iou(angles(original), angles(back)).min()
            print(f"{format}: least IoU {least:.6f}, written and read in {seconds:.2f} s")


if __name__ == "__main__":
    main()
