"""`spheroid generate FOLDER`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spheroid.cli.console import print_json, progress_bar
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.boxes import write_boxes
from spheroid.core.phrases import counted


def generate(
    folder: Path,
    /,
    *,
    count: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 150,
    width: Annotated[int, Parameter(validator=validators.Number(gte=128, lte=4096, modulo=2))] = 512,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Write generated panoramas with their boxes, to try training on.

    Parameters
    ----------
    folder
        A new or empty folder, for the images and boxes.json.
    count
        How many panoramas.
    width
        In pixels; the height is half of it.
    seed
        Another seed gives other panoramas.
    json
        Print the summary as JSON.
    """
    from PIL import Image

    from spheroid.resources.lake_generator import generate_panorama

    try:
        folder.mkdir(parents=True, exist_ok=True)
        has_files = any(not each.name.startswith(".") for each in folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be made as a folder: {error.strerror or error}.") from error
    if has_files:
        raise InputError(f"{folder}: is not empty. Choose a new folder.")
    images = {}
    with progress_bar() as progress:
        for number in range(count):
            progress(number / count, f"Panorama {number + 1} of {count}")
            path = folder / f"lake-{seed}-{number + 1:0{len(str(count))}}.png"
            pixels, images[path] = generate_panorama(seed, number, width)
            with replacing(path) as scratch:
                Image.fromarray(pixels).save(scratch)
    target, boxes = folder / "boxes.json", sum(map(len, images.values()))
    write_boxes(target, images)
    if json:
        print_json({"file": str(target), "images": count, "boxes": boxes})
    else:
        print(f"Wrote {counted(count, 'panorama')}, and their {counted(boxes, 'box')} in {target}.")
