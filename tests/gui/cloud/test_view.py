"""What the view of a cloud shows, and what can be picked in it, against closed forms."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from scipy.spatial.transform import Rotation

from spheroid.cli.look import Look
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.measurement import measure_size
from spheroid.core.progress import silent
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.meshes import Mesh
from spheroid.core.records.shapes import Sphere
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState
from spheroid.gui.cloud.document.clipping import Clipping, SectionPlane
from spheroid.gui.cloud.document.drawn_mesh import DrawnMesh
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.scene.dimensions import dimension_marks, place_dimensions
from spheroid.gui.cloud.scene.handles import handles
from spheroid.gui.cloud.scene.looks import shown_surfaces
from spheroid.gui.cloud.stored_display import StoredDisplay
from spheroid.gui.export.scene import OffscreenRenderer
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.document import Source
from spheroid.gui.render.depth import DepthImage
from spheroid.gui.render.overlay import Overlay
from spheroid.gui.render.scene import Frame

SIZE = 300, 200
ORIGIN = np.array([512_340.0, 5_403_210.0, 310.0])
TURN = Rotation.from_euler("z", 27, degrees=True)
HALF_SIZES, RADIUS = np.array([3, 2, 1.5]), 0.6


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """The fit of a closed room, turned and in survey coordinates, with a ball at its centre."""
    random = np.random.default_rng(0)
    walls = trimesh.sample.sample_surface(trimesh.creation.box(2 * HALF_SIZES), 14_000, seed=0)[0]
    ball = random.normal(size=(1500, 3))
    points = np.concatenate([walls, RADIUS * ball / np.linalg.norm(ball, axis=1, keepdims=True)])
    path = tmp_path_factory.mktemp("room") / "room.npy"
    np.save(path, TURN.apply(points + random.normal(0, 0.002, points.shape)) + ORIGIN)
    document = tasks.open_and_fit(Source.of(path), CloudState(FitOptions("auto", "all")), Store(), silent)
    assert len(document.result) == 7
    document.select()
    return document


def ball_of(room):
    return next(index for index, fit in enumerate(room.result) if isinstance(fit.shape, Sphere))


def drawn(document, *, scale=None, transparent=False, **display):
    document = document.snapshot()
    document.state = replace(document.state, display=replace(document.state.display, marks=False, **display))
    return closing(OffscreenRenderer(document, SIZE, transparent=transparent, scale=scale))


def pixels(document, **options):
    with drawn(document, **options) as renderer:
        return np.asarray(renderer.picture()).astype(int)


def place_of(scene, point, size=SIZE):
    return scene.camera(size).project(scene.transform.apply(np.array([point])), size)[0]


def opened(scene):
    return Clipping(scene.extent.starting_box(scene.camera(SIZE)))


def show(scene, **display):
    state = scene.document.state
    scene.document.state = replace(state, display=replace(state.display, **display))


@pytest.fixture
def overlays(monkeypatch):
    """Every overlay that is drawn."""
    shown, original = [], Overlay.show
    monkeypatch.setattr(Overlay, "show", lambda self, marks: (shown.append(marks), original(self, marks)))
    return shown


@pytest.mark.parametrize("orthographic", [False, True])
def test_a_click_reaches_the_ball_only_once_the_room_is_cut_open(room, orthographic):
    with drawn(room) as renderer:
        scene = renderer.scene
        scene.document.set_orthographic(orthographic)
        scene.document.set_camera(scene.camera(SIZE))
        renderer.picture()
        x, y = place_of(scene, ORIGIN)
        for dx in range(-8, 9, 2):  # The wall has gaps between its points, through which no click may slip.
            assert np.linalg.norm(scene.pick(x + dx, y, SIZE) - ORIGIN) > 1.4
        assert scene.shape_at(x, y, SIZE) not in (None, ball_of(room))
        assert (scene.pick(1, 1, SIZE), scene.shape_at(1, 1, SIZE)) == (None, None)

        show(scene, clipping=opened(scene))
        box = scene.document.state.display.clipping.box
        assert np.abs(box.axes @ TURN.as_matrix()).max(axis=1) == pytest.approx(1, abs=1e-3)
        renderer.picture()
        front = ORIGIN + RADIUS * scene.camera(SIZE).axes[2]
        assert scene.pick(x, y, SIZE) == pytest.approx(front, abs=0.15)
        assert scene.shape_at(x, y, SIZE) == ball_of(room)
        show(scene, points=False)
        renderer.picture()
        assert (scene.pick(x, y, SIZE), scene.shape_at(x, y, SIZE)) == (None, ball_of(room))


def test_only_shapes_that_can_be_seen_are_numbered(room, overlays):
    with drawn(room, colour="plain", scale=0.5) as renderer:
        scene = renderer.scene
        scene.document.set_camera(scene.home(SIZE, (27 + 40, 30)))
        renderer.picture()
        assert len(overlays[-1].sprites) == 3, "from outside, a box shows three faces"
        show(scene, clipping=opened(scene))
        renderer.picture()
        assert len(overlays[-1].sprites) == 4, "its far faces, and the ball"


def test_a_slice_is_drawn_between_its_planes_in_a_mesh_and_in_points(room, tmp_path):
    trimesh.creation.icosphere(3).export(tmp_path / "ball.stl")
    document = tasks.open_cloud(Source.of(tmp_path / "ball.stl"), Store(), silent)
    document.set_orthographic(True)
    for mesh in (True, False):
        with drawn(document, transparent=True, mesh=mesh, up="z") as renderer:
            scene = renderer.scene
            scene.document.set_camera(scene.home(SIZE, (0, 0)))
            show(scene, clipping=Clipping(section=SectionPlane((0, 0, 0.5), (0, 0, 1), 0.7)))
            rows = np.flatnonzero(np.asarray(renderer.picture())[::-1, SIZE[0] // 2, 3] > 128)
            expected = [place_of(scene, (0, 0, z))[1] for z in (-0.2, 0.5)]
            assert [rows.min(), rows.max() + 1] == pytest.approx(expected, abs=1.1)
            assert len(rows) == np.ptp(rows) + 1, "it has holes"


def test_depth_shading_darkens_behind_an_edge_and_leaves_a_clear_background_clear(room, monkeypatch):
    with drawn(room, transparent=True, key=False, points=False) as renderer:
        scene = renderer.scene
        scene.document.set_camera(scene.home(SIZE, (27 + 40, 30)))
        show(scene, clipping=opened(scene))
        shaded = np.asarray(renderer.picture()).astype(int)
        monkeypatch.setattr(DepthImage, "shade", lambda *_: None)
        change = shaded - np.asarray(renderer.picture())
        monkeypatch.undo()
    assert np.abs(change[..., 3]).max() <= 8
    assert (change[shaded[..., 3] == 255, 1] < -20).sum() > 50, "the ball casts no shade on the walls"

    # A square stands in front of a slanted wall.
    step = 5 + 0.004 * np.indices((100, 100), np.float32)[1]
    step[40:60, 40:60] = 4
    shade = DepthImage(step, 1, Camera(), (100, 100)).shade(1)
    assert shade[50, 39] > 60
    assert (shade[50, 50], shade[15, 50]) == (0, 0)


def test_a_selection_and_handles_show_in_the_window_but_not_in_an_export(room):
    chosen = room.snapshot()
    chosen.select(*range(3))
    cut = Clipping(section=SectionPlane(tuple(ORIGIN), (0, 0, 1)))
    assert np.array_equal(pixels(chosen, clipping=cut), pixels(room, clipping=cut, handles=False))
    plain = pixels(room, clipping=cut, handles=False, scale=1)
    assert (pixels(chosen, clipping=cut, handles=False, scale=1) != plain).any(axis=2).mean() > 0.1
    assert (pixels(room, clipping=cut, scale=1) != plain).any(axis=2).mean() > 0.005


def test_a_scan_is_drawn_in_its_own_colours_or_intensity_and_can_be_made_translucent(room):
    points = np.random.default_rng(0).uniform(-1, 1, (12_000, 3)) * (0, 1, 1)
    is_upper = points[:, 2] > 0
    colours = np.where(is_upper[:, None], (200, 30, 30), (30, 30, 200)).astype(np.uint8)
    cloud = Cloud(points, colours=colours, intensity=np.where(is_upper, 900, 10).astype(np.float32))
    document = CloudDocument(room.source, PointSample.of(cloud))

    def halves(**display):
        picture = pixels(document, key=False, **display)
        return picture[50:80, 135:165].mean(axis=(0, 1)), picture[120:150, 135:165].mean(axis=(0, 1))

    assert np.array(halves()) == pytest.approx(np.array([(200, 30, 30), (30, 30, 200)]), abs=30)
    bright, dark = halves(colour="intensity")
    assert bright.mean() > 200 > 110 > dark.mean()
    assert halves(point_opacity=0.5, transparent=True)[0][3] == pytest.approx(128, abs=25)
    assert halves(points=False)[0].min() == 255


def test_a_coarse_mesh_keeps_its_form_and_no_colour_crosses_its_thin_wall():
    plate = trimesh.creation.box((2, 2, 0.004))
    points, faces = trimesh.sample.sample_surface(plate, 4000, seed=0)
    soup = Mesh(plate.triangles.reshape(-1, 3) + ORIGIN, np.arange(36).reshape(12, 3))
    made = DrawnMesh.of(soup, None, points + ORIGIN, 0.06)
    assert made.mesh.area() == pytest.approx(plate.area)
    corners = made.mesh.vertices[made.mesh.triangles]
    assert np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max() <= 0.12
    assert np.abs(made.normals).max(axis=1) == pytest.approx(1)
    sides, is_broad = made.blend(plate.face_normals[faces])[:, 2], np.abs(made.normals[:, 2]) > 0.5
    assert (np.abs(sides - made.normals[:, 2])[is_broad] < 0.5).mean() > 0.99


def test_a_diameter_is_drawn_across_the_ball_from_any_side(room):
    measurements = measure_size(room.result[ball_of(room)], 1500)
    with drawn(room) as renderer:
        transform, frame = renderer.scene.transform, Frame((900, 600))
        for angles in (0, 0), (90, 10), (-130, 70):
            camera = replace(renderer.scene.home(frame.size, angles), orthographic=True)
            depths = DepthImage(np.ones((600, 900)), 1, camera, frame.size)
            marks = dimension_marks(
                place_dimensions(measurements, transform, np.zeros((0, 4)), camera), "m", depths, frame
            )
            tips = marks.strokes[-1].lines[:, 1]
            unit = camera.focal_length(frame.size) / camera.distance / transform.radius
            assert np.linalg.norm(tips[1] - tips[0]) / unit == pytest.approx(2 * RADIUS, abs=0.005)
            assert tips.mean(axis=0) == pytest.approx(
                camera.project(transform.apply(ORIGIN[None]), frame.size)[0], abs=0.5
            )
            assert len(marks.sprites) == 1


def test_render_keeps_the_side_that_its_section_names(room):
    for text, sign in ("Z < 310.5", 1), ("z>310.5", -1):
        document = room.snapshot()
        Look(section=text).apply(document, None)
        heights = document.sample.points[:, 2] - 310.5
        assert np.array_equal(
            document.state.display.clipping.contains(document.sample.points), sign * heights <= 0
        )
    with pytest.raises(InputError, match="no point is left"):
        Look(section="z<0").apply(room.snapshot(), None)
    for wrong in ({"section": "z=1"}, {"colour": "red"}, {"point_opacity": 2}):
        with pytest.raises(InputError, match="must be"):
            Look(**wrong).display()


def test_handles_follow_the_mouse_as_single_undo_steps_and_are_saved(user, room):
    user.open(room.source.path)
    view, document, stack = user.window.view, user.document, user.workspace.history.stack

    def grip(kind, index=0):
        scene, size = view.scene, view.extent
        found = handles(document.state.display.clipping, scene.transform, scene.camera(size), size)
        handle = [each for each in found if each.kind == kind][index]
        x, y = scene.camera(size).project(handle.place[None], size)[0]
        return QPoint(round(x), round(size[1] - y))

    user.press("F")
    user.press("B")
    before, camera, top, steps = (
        document.state.display.clipping.box,
        document.camera,
        grip("face", 2),
        stack.count(),
    )
    user.drag(view, top, QPoint(0, 40))
    box = document.state.display.clipping.box
    assert grip("face", 2).y() == pytest.approx(top.y() + 40, abs=1.5)
    assert box.center[2] - box.half_sizes[2] == pytest.approx(
        before.center[2] - before.half_sizes[2], abs=1e-6
    )
    assert (document.camera, stack.count()) == (camera, steps + 1)
    user.drag(view, grip("face", 2), QPoint(0, 900))
    assert 0 < document.state.display.clipping.box.half_sizes[2] < 0.01
    user.press("Ctrl+Z")
    user.drag(view, grip("turn"), QPoint(-30, 0))
    turned = document.state.display.clipping.box
    assert (turned.half_sizes, turned.axes[2]) == (box.half_sizes, pytest.approx((0, 0, 1)))
    assert np.dot(turned.axes[0], box.axes[0]) < 0.999

    user.press("S")
    panel = user.workspace.display.clipping
    user.choose(panel.section.fields["across"], "z")
    user.type_into(panel.section.fields["position"], "25%")
    assert panel.clipping.section.point[2] == pytest.approx(ORIGIN[2] - 0.75, abs=0.02)
    user.type_into(panel.section.fields["thickness"], "-1")
    assert "Slice must be" in user.message
    QTest.mouseClick(panel.flip, Qt.MouseButton.LeftButton)
    assert panel.clipping.section.normal == (0, 0, -1)
    user.drag(view, grip("tilt"), QPoint(30, 0))
    assert -0.95 < panel.clipping.section.normal[2] < -0.5

    saved = StoredDisplay.of(document.state.display).model_dump_json()
    assert StoredDisplay.model_validate_json(saved).as_display() == document.state.display
    with pytest.raises(ValueError, match="length 1"):
        StoredDisplay(clipping={"section": {"point": (0, 0, 0), "normal": (0, 0, 0)}})


def test_a_folded_group_tells_that_an_option_is_set(user, cloud_file):
    user.open(cloud_file)
    button = user.workspace.display.more.toggleButton()
    user.workspace.set_option("display", "up", "x")
    assert (button.text(), button.toolTip()) == ("More options (1 changed)", "Changed: Up")
    user.press("Ctrl+Z")
    assert button.text() == "More options"


def test_the_labels_of_a_narrow_plot_do_not_touch(app, qtbot):
    from spheroid.gui.model.plot import Line, Plot
    from spheroid.gui.widgets.plot import PlotView

    qtbot.addWidget(view := PlotView())
    view.show_plot(Plot("Distances", series=(Line(np.array([-1, 1]), np.array([0, 1]), name="A long name"),)))
    view.resize(130, 140)
    view.show()
    axis = view.canvas.getAxis("bottom")
    for reach in np.geomspace(1e-5, 1e4, 40):
        ((step, ticks),) = axis.tickValues(-reach, reach, 120)
        widest = max(map(view.fontMetrics().horizontalAdvance, axis.tickStrings(ticks, 1, step)))
        assert len(ticks) == 1 or step / reach * 60 > widest
        labels = [float(each.replace("−", "-")) for each in axis.tickStrings(ticks, 1, step)]
        assert labels == pytest.approx(ticks)
    qtbot.waitUntil(lambda: view.key.y() > view.title.y())


def test_a_hidden_shape_takes_its_points_and_its_number_with_it(room, overlays):
    with drawn(room, colour="plain", scale=0.5) as renderer:
        scene, ball = renderer.scene, ball_of(room)
        entries = tuple(replace(each, is_hidden=index != ball) for index, each in enumerate(room.entries))
        scene.document.state = scene.document.state.with_shapes(entries)
        show(scene, outliers=False)
        renderer.picture()
        assert np.linalg.norm(scene.pick(*place_of(scene, ORIGIN), SIZE) - ORIGIN) < RADIUS + 0.01
        assert scene.shape_at(*place_of(scene, np.add(ORIGIN, (0, 0, 1.4))), SIZE) is None
        assert len(overlays[-1].sprites) == 1


def test_render_measures_the_room(room):
    Look(dimensions=True).apply(document := room.snapshot(), None)
    values = sorted(each.value for each in document.dimensions)
    assert values == pytest.approx([2 * RADIUS, *sorted(2 * HALF_SIZES)], abs=0.002)


def test_solids_beside_their_object_are_drawn_and_picked_where_they_stand(tmp_path):
    trimesh.creation.icosphere(2).export(path := tmp_path / "ball.stl")
    state = CloudState(FitOptions(method="solid"))
    document = tasks.open_and_fit(Source.of(path), state, Store(), silent)
    with drawn(document, beside=True, key=False) as renderer:
        scene, picture = renderer.scene, np.asarray(renderer.picture()).astype(int)
        (left, right), y = (85, 215), 100
        assert picture[y, left, 2] > picture[y, left, 0], "the object is a bluish grey"
        assert picture[y, right, 0] > picture[y, right, 2] + 100, "the solid is orange"
        assert (scene.shape_at(left, y, SIZE), scene.shape_at(right, y, SIZE)) == (None, 0)
        assert np.linalg.norm(scene.pick(left, y, SIZE)) == pytest.approx(1, abs=0.03)
        assert scene.pick(right, y, SIZE) is None


def test_an_unreliable_surface_hides_no_points_until_it_is_selected(room):
    document = room.snapshot()
    first, *others = room.listed
    document._listed = replace(first, fit=replace(first.fit, reliable=False)), *others
    assert shown_surfaces(document, ()) == [False] + [True] * 6
    assert all(shown_surfaces(document, (0,)))
