"""The shapes that the EM can fit. To add one, write its record and its class, and list the class here.

`auto` takes the first that explains the points, so simpler and commoner shapes come first.
"""

from spheroid.core.fitting.shapes.base import Primitive
from spheroid.core.fitting.shapes.ellipsoid import EllipsoidModel
from spheroid.core.fitting.shapes.plane import PlaneModel
from spheroid.core.fitting.shapes.revolved import ConeModel, CylinderModel
from spheroid.core.fitting.shapes.sphere import SphereModel
from spheroid.core.fitting.shapes.torus import TorusModel

_ALL: tuple[Primitive, ...] = (
    PlaneModel(),
    SphereModel(),
    CylinderModel(),
    ConeModel(),
    EllipsoidModel(),
    TorusModel(),
)
PRIMITIVES = {primitive.name: primitive for primitive in _ALL}
