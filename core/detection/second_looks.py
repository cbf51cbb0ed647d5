"""Aiming further views: at objects that no view has shown whole, and at those that none has settled."""

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.consensus import agreed
from spheroid.core.detection.lens import View, appearance
from spheroid.core.detection.lifting import Sightings
from spheroid.core.detection.pieces import box_of_pieces, loose_pieces

_SCRAP = 15.0  # degrees: a smaller piece was most likely whole in the next view, so it can wait
_ROOM = 1.5  # a view's width over that of the pieces, whose object may go on beyond them
_WHOLE_LIMITS = (60.0, 220.0)
_WIDE = 110.0
_WELL_INSIDE = 0.85  # reach

_WORTH_A_LOOK = 0.1  # the lowest score
_CLOSE_LIMITS = (32.0, 90.0)
_CONTEXT = 2.5  # a close view's width over its object's
_MOST_ENLARGED = 3.0  # beyond this, a closer view shows only blur
_SMALL_PIXELS = 48
_MOST_CANDIDATES = 200
_SAME_AIM = 0.4  # the reach within which an object needs no look of its own
_STILL_OPEN = 0.25  # of the doubt about an object, after a look at it


def aim_at_cut_objects(sightings: Sightings, taken: list[View], most: int, pixels: int) -> list[View]:
    """Up to `most` square views, each centred on the pieces of one object, most urgent first.

    An object that one of the looks already `taken` cut as well gets a wider one.
    """
    found = sightings.found
    urgency = found.scores * (found.boxes[:, 2:4].amax(-1) / _SCRAP).clamp_max(1)
    looks: list[View] = []
    for rows in sorted(loose_pieces(found), key=lambda rows: -float(urgency[rows].sum())):
        if len(looks) >= most:
            break
        sought, box = int(found.classes[rows[0]]), box_of_pieces(found[rows])
        earlier = [look for look in taken + looks if look.only_class in (None, sought)]
        if not (appearance(box[None], earlier)[0] < _WELL_INSIDE).any():
            lon, lat = box[:2].tolist()
            across = float((_ROOM * box[2:4].max()).clamp(*_WHOLE_LIMITS))
            looks.append(View(lon, lat, across, pixels, pixels, sought if across > _WIDE else None))
    return looks


def aim_at_doubtful_objects(sightings: Sightings, most: int, pixels: int, image_width: int) -> list[View]:
    """Up to `most` close views, each where the most small objects of middling score lie together."""
    found = agreed(sightings)
    found = found[~found.cut & (found.scores >= _WORTH_A_LOOK)]
    found = found[sphere.nms(found.boxes, found.scores)[:_MOST_CANDIDATES]]
    reach, sizes = appearance(found.boxes, sightings.views)
    clearest = (sizes * (reach < 1)).amax(-1)
    doubt = (found.scores * (1 - found.scores)).sqrt() * (_SMALL_PIXELS / clearest).clamp_max(1)

    narrowest, widest = _CLOSE_LIMITS
    narrowest = min(max(narrowest, 360 * pixels / (_MOST_ENLARGED * image_width)), widest)
    widths = (_CONTEXT * found.boxes[:, 2:4].amax(-1)).clamp(narrowest, widest)
    candidates = [
        View(lon, lat, across, pixels, pixels)
        for (lon, lat), across in zip(found.boxes[:, :2].tolist(), widths.tolist(), strict=True)
    ]
    reach, sizes = appearance(found.boxes, candidates)
    # A look tells more, the more it enlarges an object.
    tells = (reach < _WELL_INSIDE) * (sizes / clearest.clamp_min(1)[:, None]).clamp_max(2)
    return [candidates[index] for index in _greedy_cover(doubt, tells, reach < _SAME_AIM, most)]


def _greedy_cover(doubt: Tensor, tells: Tensor, repeats: Tensor, most: int) -> list[int]:
    """Rows are objects, and columns the looks aimed at them."""
    chosen: list[int] = []
    while len(chosen) < most and (gains := doubt @ tells).any():
        chosen.append(int(gains.argmax()))
        doubt = torch.where(tells[:, chosen[-1]] > 0, _STILL_OPEN * doubt, doubt)
        tells[:, chosen[-1]] = tells[:, repeats[:, chosen[-1]]] = 0
    return chosen
