"""Looking at a panorama: the three linked views, and flying to a box."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from PyQt6.QtCore import QEasingCurve, QVariantAnimation

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.exports import Drawing, Export, View
from spheroid.gui.panorama.document import PanoramaDocument, ViewName, geometry
from spheroid.gui.panorama.document.projections import FlatLens, Lens
from spheroid.gui.panorama.panels.box_editor import Editor
from spheroid.gui.panorama.panels.close_up import CloseUp
from spheroid.gui.panorama.panels.flat import FlatView
from spheroid.gui.panorama.panels.strip import PanoramaStrip
from spheroid.gui.panorama.scene import lens_of, zoomed
from spheroid.gui.panorama.scene.flat import draw_close_up, draw_flat
from spheroid.gui.shell.workspace import Shell

_FLIGHT_MS = 320
_ZOOM_STEP = 1.4


class Views:
    """The 3-D view is the window's. The flat view and the inset are in `strip`."""

    def __init__(self, document: PanoramaDocument, shell: Shell, editor: Editor) -> None:
        self._document, self._shell, self._editor = document, shell, editor
        self.flat, self.close_up = FlatView(document, editor, shell.view), CloseUp(document, editor)
        self.strip = PanoramaStrip(self.flat, self.close_up, shell.actions)
        self.flight = QVariantAnimation(self.strip)
        self.flight.setDuration(_FLIGHT_MS)
        self.flight.setEasingCurve(QEasingCurve.Type.InOutQuad)
        self.flight.setStartValue(0.0)
        self.flight.setEndValue(1.0)
        self.flight.valueChanged.connect(self._fly)
        self._route: tuple[Camera, Camera, Camera] | None = None
        """Where the flight began, where it last put the camera, and where it ends."""
        editor.finished.connect(self.keep_in_view)
        editor.opened.connect(self.zoom_to_box)
        self.flat.clicked.connect(self._look_at)
        for view in (self.flat, self.close_up):
            view.hovered.connect(self.on_hover)
        document.subscribe(self.flat.update, include_camera=True)
        document.subscribe(self.close_up.update)

    @property
    def is_flat(self) -> bool:
        return self._document.view == "flat"

    @property
    def lens(self) -> Lens:
        """That of the large view."""
        return self.flat.lens if self.is_flat else lens_of(self._document, self._shell.view.extent)

    def exports(self) -> list[Export]:
        document = self._document.snapshot()
        globe, inside = document.snapshot(), document.snapshot()
        globe.view, inside.view = "globe", "inside"
        views: dict[str, Export] = {
            "globe": View("Globe", globe),
            "inside": View("Inside view", inside),
            "flat": Drawing("Flat panorama", partial(draw_flat, document), 2.0),
        }
        exports = [views.pop(document.view), *views.values()]
        if chosen := document.state.chosen:
            width, height = (math.tan(math.radians(fov / 2)) for fov in (chosen[-1].fov_x, chosen[-1].fov_y))
            aspect = min(max(width / height, 0.25), 4)
            exports.append(Drawing("Selected box", partial(draw_close_up, document), aspect))
        return exports

    def on_hover(self, place: Floats | None) -> None:
        text = ""
        if place is not None:
            text = "lon {:z.1f}°   lat {:z.1f}°".format(*geometry.lon_lat(place))
        self._shell.status.pointer.setText(text)

    def reset_view(self) -> None:
        self.flat.look_through(FlatLens(self.flat.lens.size))
        self._document.set_camera(None)
        self._document.set_camera(self._document.gaze if self._document.state.boxes else None)

    def zoom_in(self) -> None:
        self._zoom(_ZOOM_STEP)

    def zoom_out(self) -> None:
        self._zoom(1 / _ZOOM_STEP)

    def zoom_to_box(self) -> None:
        box, lens = self._document.state.chosen[-1], self.lens
        factor = min(lens.size) / (2.2 * max(box.fov_x, box.fov_y) * lens.sharpness)
        if self.is_flat:
            self._zoom(factor)
            self.fly_to(box.lon, box.lat)
        else:
            self.fly_to(box.lon, box.lat, zoomed(self._document.gaze, factor).distance)

    def fly_to(self, lon: float, lat: float, distance: float | None = None) -> None:
        start, flat = self._document.gaze, self.flat.lens
        if flat.zoom > 1:
            self.flat.look_through(replace(flat, lon=lon, lat=lat))
        self.flight.stop()
        self._document.camera = start
        self._route = start, start, Camera(lon, lat, distance or start.distance)
        self.flight.start()

    def keep_in_view(self) -> None:
        """Turn to the box that was selected last, unless some of it is well in sight."""
        if (chosen := self._document.state.chosen) and not self._shows(chosen[-1]):
            self.fly_to(chosen[-1].lon, chosen[-1].lat)

    def _shows(self, box: Box) -> bool:
        lens = self.lens
        centre_and_ring = np.vstack([(0, 0), 0.8 * geometry.circle(9)])
        points = geometry.unit(geometry.gaussian_points([box], centre_and_ring)[0])
        pixels, middle = lens.pixels(points), lens.toward((lens.size[0] / 2, lens.size[1] / 2))
        is_facing = isinstance(lens, FlatLens) or points @ middle > math.cos(math.radians(60))
        return bool((((pixels > 0) & (pixels < lens.size)).all(axis=1) & is_facing).any())

    def _fly(self, share: float) -> None:
        if not self._route or self._document.camera is not self._route[1] or self._editor.is_dragging:
            self.flight.stop()  # The user has taken over.
            return
        start, _, end = self._route
        turn = math.remainder(end.azimuth - start.azimuth, 360)
        between = replace(
            start.orbited(share * turn, share * (end.elevation - start.elevation)),
            distance=start.distance + share * (end.distance - start.distance),
        )
        self._route = start, end if share == 1 else between, end
        self._shell.view.lower_detail()
        self._document.set_camera(self._route[1])

    def _look_at(self, place: Floats | None) -> None:
        self._document.select()
        if place is not None and self.flat.lens.zoom == 1:
            self.fly_to(*geometry.lon_lat(place).tolist())

    def switch_to(self, view: ViewName) -> None:
        self._document.view = view
        self._document.notify()
        (self.flat if view == "flat" else self._shell.view).setFocus()

    def _zoom(self, factor: float) -> None:
        if self.is_flat:
            lens = self.flat.lens
            self.flat.look_through(lens.zoomed(factor, (lens.size[0] / 2, lens.size[1] / 2)))
        else:
            self._shell.view.lower_detail()
            self._document.set_camera(zoomed(self._document.gaze, factor))
