"""Where each quality looks. The network's time goes with the pixels, so a plan is a way to spend them."""

from typing import NamedTuple

from spheroid.core.detection.lens import View


class Plan(NamedTuple):
    views: tuple[View, ...]
    second_looks: int
    for_cut_objects: int
    """The most of the second looks that go to cut objects. The rest go to doubtful ones."""
    look_pixels: int


def _ring(
    count: int, lat: float, across: float, width: int, height: int, turn: float = 0
) -> tuple[View, ...]:
    """Evenly spaced views, turned by a share of their spacing."""
    return tuple(
        View(360 * (index + turn) / count - 180, lat, across, width, height) for index in range(count)
    )


# Near a pole, north turns quickly across a view, and networks know only upright objects. So views are narrow.
_ALL_ROUND = (
    *_ring(6, 0, 78, 672, 640),
    *_ring(6, 58, 68, 416, 448, turn=0.5),
    *_ring(6, -58, 68, 416, 448, turn=0.5),
)
# A network makes other mistakes in a mirror, so these views are a second opinion as well as a closer one.
_CLOSER = tuple(
    view._replace(mirrored=True)
    for view in (
        *_ring(8, 0, 78, 800, 800, turn=0.5),
        *_ring(8, 58, 56, 544, 672),
        *_ring(8, -58, 56, 544, 672),
    )
)

PLANS = {
    "standard": Plan(_ALL_ROUND, second_looks=9, for_cut_objects=5, look_pixels=448),
    "best": Plan(_ALL_ROUND + _CLOSER, second_looks=24, for_cut_objects=10, look_pixels=576),
}
