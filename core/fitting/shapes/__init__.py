"""The shapes that the EM can fit. To add one, write its class and list it here and in `options`."""

from spheroid.core.fitting.shapes.base import Primitive
from spheroid.core.fitting.shapes.ellipsoid import EllipsoidModel
from spheroid.core.fitting.shapes.plane import PlaneModel
from spheroid.core.fitting.shapes.revolved import ConeModel, CylinderModel
from spheroid.core.fitting.shapes.sphere import SphereModel

_ALL: tuple[Primitive, ...] = (
    PlaneModel(),
    SphereModel(),
    CylinderModel(),
    ConeModel(),
    EllipsoidModel(),
)
PRIMITIVES = {primitive.name: primitive for primitive in _ALL}
