"""Colours, labels and the inset leave the picture readable."""

from pathlib import Path

import pytest
from PyQt6.QtCore import QPoint
from PyQt6.QtWidgets import QSplitter

from spheroid.core.records.boxes import Box
from spheroid.gui.model.document import Source
from spheroid.gui.panorama.document import PanoramaDocument, geometry
from spheroid.gui.panorama.document.annotations import ImageAnnotations
from spheroid.gui.panorama.document.projections import FlatProjection
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.scene.overlay import BoxOverlay, handle_sprites
from spheroid.gui.render.sprites import spots

FLAT = FlatProjection((1000, 500))


def document_of(*boxes):
    return PanoramaDocument(
        Source(Path("a.jpg")), PanoramaState((ImageAnnotations(Path("a.jpg"), boxes=boxes),))
    )


def test_no_two_classes_share_a_colour():
    document = document_of(*(Box(0, 0, 5, 5, label=str(number)) for number in range(80)))
    assert len({document.colour_at(index) for index in range(80)}) == 80


def test_a_label_does_not_hide_a_small_box():
    cup = Box(0, 13, 4, 4, label="cup")
    tags = BoxOverlay.of(document_of(Box(0, 0, 30, 20, label="table"), cup), FLAT, 1).tags(FLAT, 1)
    [spot] = spots(FLAT.pixels(geometry.centres([cup])), 10)
    assert [sprite.overlaps(spot) for _, sprite in tags] == [False, False]


@pytest.mark.parametrize("box", [Box(0, 0, 30, 20), Box(0, 0, 30, 20, 15), Box(0, 66, 30, 26)])
def test_the_roll_knob_does_not_cover_its_label(box):
    (document := document_of(box)).select(0)
    overlay = BoxOverlay.of(document, FLAT, 1)
    [(_, label)] = overlay.tags(FLAT, 1)
    assert not label.overlaps(handle_sprites(overlay.handles, 1)[-1])


def test_the_inset_can_be_dragged_away_and_stays_so(user, panorama_file):
    user.open(panorama_file)
    user.do("view_flat")
    splitter = user.workspace.strip.findChild(QSplitter)
    user.wait(lambda: splitter.height() > 400)
    assert 0 < splitter.sizes()[1] < 0.25 * splitter.height()
    user.drag(splitter.handle(1), QPoint(3, 3), QPoint(400, 400))
    user.press("Ctrl+B")
    assert splitter.sizes()[1] == 0
