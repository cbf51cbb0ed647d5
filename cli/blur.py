"""`spheroid blur BOXES FOLDER`"""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spheroid.cli.console import progress_bar, report
from spheroid.core.detection.blurring import blurred_paths, write_blurred
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import read_dataset
from spheroid.core.io.images import parse_fov
from spheroid.core.phrases import counted, list_names
from spheroid.core.records.boxes import folded


def blur(
    boxes: Path,
    folder: Path,
    /,
    *,
    classes: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    fov: str | None = None,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Copy panoramas at full size with their boxes blurred, keeping their GPano metadata.

    Parameters
    ----------
    boxes
        A file or a folder of boxes in any format. Each image that it lists is copied.
    folder
        Where the copies go, under their own names.
    classes
        Blur only these classes, such as "person,car".
    fov
        The degrees that every image covers, if not the whole sphere: 200 across, or 200x90.
    overwrite
        Replace files in the folder. An original is never replaced.
    """
    stated, dataset = None if fov is None else parse_fov(fov), read_dataset(boxes)
    labels = {folded(box.label): box.label for box in dataset.boxes}
    if not labels:
        raise InputError(f"{boxes}: has no box to blur.")
    names = [name.strip() for listed in classes for name in listed.split(",") if name.strip()]
    # A misspelt class must not leave people recognisable in copies that pass for blurred.
    if unknown := [name for name in names if folded(name) not in labels]:
        raise InputError(
            f"{boxes}: has no box of the class {unknown[0]!r}. It has {', '.join(labels.values())}."
        )
    wanted = set(map(folded, names)) or labels.keys()
    images = {
        image: [box for box in listed if folded(box.label) in wanted]
        for image, listed in dataset.images.items()
    }
    targets = blurred_paths(images, folder)
    if not overwrite and (present := list(filter(os.path.lexists, targets.values()))):
        raise InputError(
            f"{folder}: already holds {list_names(present)}. Choose another folder, or give --overwrite."
        )
    for warning in dataset.warnings:
        report("warning", warning)
    with progress_bar() as progress:
        errors = write_blurred(images, targets, dict.fromkeys(images, stated), progress)
    for error in errors:
        report("error", error)
    print(f"Saved {counted(len(images) - len(errors), 'panorama')} in {folder}.")
    return int(bool(errors))
