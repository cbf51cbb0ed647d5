"""Pascal VOC: one XML file for each image, with rectangles in pixels."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import entries, pixels
from spheroid.core.io.box_formats.entries import OutputFiles
from spheroid.core.io.box_formats.pixels import Canvas, FlatImage, Rectangle
from spheroid.core.io.checks import FileError, reading
from spheroid.core.records.boxes import CocoImage, Dataset

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class _Builder(ElementTree.TreeBuilder):
    """Builds a tree with lower-case tags. It refuses a DOCTYPE, without which no entity can be defined."""

    def doctype(self, *_: object) -> NoReturn:
        raise FileError("has a DOCTYPE, which Pascal VOC does not use and which is not read")

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        return super().start(tag.rpartition("}")[2].lower(), attributes)


def label_files(folder: Path) -> list[Path]:
    """Return the XML files of a folder, or else those of its `Annotations`."""
    places = (folder, folder / "Annotations", folder / "annotations")
    return next(filter(None, (entries.files_in(place, ".xml") for place in places)), [])


def read(text: str, path: Path, faults: list[str]) -> Dataset:
    """Read the boxes of one image. Bad boxes' messages are added to `faults`."""
    with reading(path, "XML"):
        root = ElementTree.fromstring(text.lstrip(), ElementTree.XMLParser(target=_Builder()))
        if root.tag != "annotation":
            raise FileError(f"is not Pascal VOC: its root is <{root.tag}>, not <annotation>")
    # Files are often renamed after labelling, so an image of the file's own name comes first.
    stated = _text(root, "filename").replace("\\", "/").rpartition("/")[2]
    names = entries.image_names(path.stem)
    if Path(stated).stem == path.stem and Path(stated).suffix:
        names.insert(0, stated)
    elif stated:
        names.append(stated)
    folder, name = entries.find_image(path, names)
    image = folder / (name if (folder / name).exists() or not Path(stated).suffix else stated)
    located = entries.absolute(path.resolve().parent / _text(root, "path").replace("\\", "/"))
    if not image.exists() and located.name == image.name and os.path.isfile(located):
        image = located
    width, height = (
        entries.number(_text(root, f"size/{key}") or "0", f"{path}: <{key}>") for key in ("width", "height")
    )
    canvas, rectangles = pixels.sized_canvas(image, width, height, path), []
    for number, element in enumerate(root.iterfind("object"), 1):
        try:
            rectangles.append(_rectangle(element, canvas, f"{path}: box {number}"))
        except InputError as error:
            faults.append(str(error))
    dataset = pixels.lifted({image: FlatImage(canvas, rectangles)}, path)
    return replace(dataset, coco_images={image: CocoImage(1, image.name, canvas.width, canvas.height)})


def write(dataset: Dataset, path: Path) -> OutputFiles:
    """Return one document for each image. `path` is a folder, or for a single image an XML file."""
    images, warnings = pixels.flattened(dataset, "voc")
    warnings += entries.dropped_field_warnings("voc", [replace(box, crowd=False) for box in dataset.boxes])
    nested = path / "Annotations"
    files = entries.file_for_each_image(dataset, nested if nested.is_dir() else path, "voc", ".xml")
    documents = (
        _document(image, flat, file) for (image, flat), file in zip(images.items(), files, strict=True)
    )
    return OutputFiles(dict(zip(files, documents, strict=True)), warnings)


def has_other_shapes(text: str) -> bool:
    """Return whether a document has parts, polygons or attributes, which `write` would not put back."""
    return bool(re.search(r"<(part|polygon|attributes)\b", text, re.IGNORECASE))


def _text(element: Element, key: str) -> str:
    return element.findtext(key, "").strip()


def _rectangle(element: Element, canvas: Canvas, place: str) -> Rectangle:
    """Return the rectangle of an <object>. One marked difficult is a crowd: neither counts in a score."""
    outline = [
        entries.number(each.text or "", place)
        for each in element.iterfind("polygon/*[.!='']")
        if not len(each)
    ]
    polygons = (np.reshape(outline, (-1, 2)),) if len(outline) >= 6 and len(outline) % 2 == 0 else ()
    x0, y0, x1, y1 = (entries.number(_text(element, f"bndbox/{key}"), f"{place}: <{key}>") for key in _EDGES)
    label = _text(element, "name") or "object"
    is_difficult = _text(element, "difficult").lower() in ("1", "true")
    return pixels.checked_rectangle(
        Rectangle(x0, y0, x1, y1, label, None, is_difficult, polygons), canvas, place
    )


def _document(image: Path, flat: FlatImage, file: Path) -> str:
    def add(parent: Element, **values: object) -> None:
        for key, value in values.items():
            SubElement(parent, key).text = _NOT_XML.sub("\ufffd", str(value))

    root, (width, height, _) = Element("annotation"), flat.canvas
    add(
        root,
        folder=image.parent.name,
        filename=image.name,
        path=entries.relative_path(image, file.resolve().parent).as_posix(),
    )
    add(SubElement(root, "size"), width=width, height=height, depth=3)
    add(root, segmented=0)
    for each in flat.rectangles:
        element = SubElement(root, "object")
        add(element, name=each.label, pose="Unspecified", truncated=0, difficult=int(each.crowd))
        # Whole pixels, which most readers insist on, and at least one.
        left, top = min(round(each.left * width), width - 1), min(round(each.top * height), height - 1)
        right, bottom = max(round(each.right * width), left + 1), max(round(each.bottom * height), top + 1)
        add(SubElement(element, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
