"""Splats and smooth surfaces. They are shaded in GLSL, so that a camera move uploads nothing."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkDataObject, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.layers import Layer, cell_array, mesh_of, point_mesh, vtk_array

_HEADER = """//VTK::System::Dec
//VTK::CustomUniforms::Dec
// A key light from the upper left of the camera, a fill light from the eye, and a fog with depth.
vec3 lit(vec3 colour, vec3 normal, vec3 toEye, float gloss) {
    float key = max(0.25 + 0.75 * dot(normal, light), 0.0), fill = max(dot(normal, toEye), 0.0);
    float highlight = pow(max(dot(normal, normalize(light + toEye)), 0.0), 48.0);
    return colour * (0.43 + 0.46 * key + 0.27 * fill) + gloss * highlight;
}
float fogAt(vec3 place) {
    return fog.z * clamp((fog.x - dot(place, back)) / fog.y, 0.0, 1.0);
}
"""

# Each point is a disc in its tangent plane (a surfel), drawn as one point sprite with a depth for each pixel.
_SPLAT_VERTEX = """
uniform mat4 MCDCMatrix;
in vec4 vertexMC, scalarColor, extra;
flat out vec4 tint, plane, ball;
void main() {
    vec3 toEye = normalize(eye - vertexMC.xyz), lifted = vertexMC.xyz + lift * toEye;
    gl_Position = MCDCMatrix * vec4(lifted, 1.0);
    float flatness = length(extra.xyz), pixels = focal / gl_Position.w;
    vec3 normal = extra.xyz / max(flatness, 1e-6);
    normal *= sign(dot(normal, toEye));
    // Along a crease the normals are unsure, and large discs would stick out.
    float diameter = abs(extra.w) * pixels * (2.0 - 0.7 * discs * (1.0 - flatness * flatness));
    gl_PointSize = clamp(diameter, sizes.x, extra.w < 0.0 ? sizes.y : sizes.z);
    vec4 nearer = MCDCMatrix * vec4(lifted + toEye * 0.5 * gl_PointSize / pixels, 1.0);
    vec2 slope = -vec2(dot(normal, right), -dot(normal, up)) / max(dot(normal, toEye), 0.25);
    float isDisc = extra.w < 0.0 ? 0.0 : discs;
    plane.xy = slope * isDisc * flatness;
    plane.z = 0.5 * (nearer.z / nearer.w - gl_Position.z / gl_Position.w);
    plane.w = (1.0 - isDisc) * gl_PointSize;
    float lighting = relief * smoothstep(0.0, 0.6, flatness);
    vec3 colour = mix(scalarColor.rgb, lit(scalarColor.rgb, normal, toEye, 0.0), lighting);
    ball = vec4(vertexMC.xyz, isDisc * 0.5 * gl_PointSize / pixels);
    tint = vec4(mix(colour, background, fogAt(vertexMC.xyz)), opacity);
}
"""
_SPLAT_FRAGMENT = """
//VTK::Output::Dec
flat in vec4 tint, plane, ball;
void main() {
    vec2 offset = 2.0 * gl_PointCoord - 1.0;
    float height = dot(plane.xy, offset), square = dot(offset, offset) + height * height;
    if (square > 1.0) discard;
#ifdef PLANE_TESTS
    vec3 place = ball.xyz + ball.w * (offset.x * right - offset.y * up + height * back);
    float outside = -1e9;
    PLANE_TESTS
    if (outside > 0.0) discard;
#endif
#ifndef QUICK
    // A disc is slightly domed, so that each pixel goes to the nearest point.
    gl_FragDepth = gl_FragCoord.z + plane.z * (height - 0.35 * square);
#endif
    // A lone dot has a soft edge.
    float cover = plane.w > 0.0 ? min(0.3 + 0.35 * plane.w * (1.0 - square), 1.0) : 1.0;
    gl_FragData[0] = vec4(tint.rgb, tint.a * cover);
}
"""

_SURFACE_VERTEX = """
uniform mat4 MCDCMatrix;
in vec4 vertexMC, scalarColor, extra;
centroid out vec4 tint;
centroid out vec3 place, direction;
void main() {
    place = vertexMC.xyz;
    direction = extra.xyz;
    tint = scalarColor;
    gl_Position = MCDCMatrix * vec4(place + (extra.w + lift) * normalize(eye - place), 1.0);
}
"""
_SURFACE_FRAGMENT = """
//VTK::Output::Dec
centroid in vec4 tint;
centroid in vec3 place, direction;
void main() {
    vec3 toEye = normalize(eye - place), normal = normalize(direction + 1e-9 * toEye);
    float facing = dot(normal, toEye), rim = (1.0 - abs(facing)) * (1.0 - abs(facing));
    vec3 colour = mix(tint.rgb, lit(tint.rgb, normal * sign(facing), toEye, gloss), relief);
    float alpha = tint.a * mix(opacity.x, opacity.y, rim) * (facing < 0.0 ? opacity.z : 1.0);
#ifdef PLANE_TESTS
    float outside = -1e9;
    PLANE_TESTS
    float edge = clamp(cutWidth + outside / (fwidth(outside) + 1e-12), 0.0, 1.0);
    if (outside > 0.0) discard;
    colour = mix(colour, cutColour, edge);
    alpha = mix(alpha, min(1.0, 3.0 * alpha), edge);
#endif
    gl_FragData[0] = vec4(mix(colour, background, fogAt(place)), min(alpha, 1.0));
}
"""


@dataclass(frozen=True)
class Lighting:
    """What the shaded layers of one frame share."""

    camera: Camera
    size: Size
    palette: Palette
    fog: tuple[float, float, float] = (0, 1, 0)
    """The height towards the eye at which colours start to fade, over what depth, and by what share."""
    is_quick: bool = False
    """Whether each disc has one depth, which takes a third less time."""


def opacity_by_angle(opacity: float) -> tuple[float, float, float]:
    """Return the `opacity` for `SurfaceLayer.shade` of a shell that has this opacity when seen face on."""
    return opacity, 1 - (1 - opacity) ** 4, 1.0


class _ShadedLayer(Layer):
    """A layer with its own shaders, which get four numbers `extra` for each point."""

    _SHADERS: ClassVar[tuple[str, str]]

    def __init__(self, renderer: vtkRenderer) -> None:
        super().__init__(renderer)
        self._mapper.MapDataArrayToVertexAttribute("extra", "extra", vtkDataObject.FIELD_ASSOCIATION_POINTS)
        self._shaders = self.actor.GetShaderProperty()
        self._shaders.SetVertexShaderCode(_HEADER + self._SHADERS[0])

    def _show_with(self, mesh: vtkPolyData, extra: Floats, colours: Floats | None) -> None:
        array = vtk_array(extra, np.float32)
        array.SetName("extra")
        mesh.GetPointData().AddArray(array)
        self.show(mesh, colours)

    def _set_uniforms(
        self, lighting: Lighting, planes: Floats, is_opaque: bool, **values: float | Floats
    ) -> None:
        cuts = {f"plane{index}": plane for index, plane in enumerate(planes)}
        tests = "".join(f" outside = max(outside, dot({name}, vec4(place, 1.0)));" for name in cuts)
        definition = f"#define PLANE_TESTS{tests}\n" if cuts else ""
        definition += "#define QUICK\n" * lighting.is_quick
        self._shaders.SetFragmentShaderCode(_HEADER + definition + self._SHADERS[1])
        values |= cuts
        camera = lighting.camera
        right, up, back = camera.axes
        light = -0.5 * right + 0.56 * up + 0.66 * back
        values |= {"right": right, "up": up, "back": back, "light": light, "fog": np.array(lighting.fog)}
        values["eye"] = camera.viewpoint
        values["background"] = rgb(lighting.palette.background) / 255
        for uniforms in self._shaders.GetVertexCustomUniforms(), self._shaders.GetFragmentCustomUniforms():
            for name, value in values.items():
                if np.ndim(value):
                    getattr(uniforms, f"SetUniform{np.size(value)}f")(name, np.asarray(value, float).tolist())
                else:
                    uniforms.SetUniformf(name, float(value))
        self.actor.SetForceOpaque(is_opaque)
        self.actor.SetForceTranslucent(not is_opaque)


class SplatLayer(_ShadedLayer):
    """Points, as discs that close up into a surface or as dots."""

    _SHADERS = _SPLAT_VERTEX, _SPLAT_FRAGMENT

    def __init__(self, renderer: vtkRenderer) -> None:
        super().__init__(renderer)
        self._mapper.SetUseProgramPointSize(True)  # type: ignore[attr-defined]

    def show_splats(self, points: Floats, normals: Floats, radii: Floats, colours: Floats) -> None:
        """Show `points` `(N, 3)`. A normal is short if unsure, and a loose point's radius is negative."""
        self._show_with(point_mesh(points), np.column_stack([normals, radii]), colours)

    def shade(
        self,
        lighting: Lighting,
        planes: Floats,
        sizes: tuple[float, float, float],
        *,
        as_discs: bool,
        opacity: float,
        relief: float,
        lift: float,
    ) -> None:
        """Set the look for the next frame.

        `planes` `(P, 4)` cut the discs where they are positive. `sizes` are diameters in pixels: the least,
        the most for a loose point, and the most for any other. `relief` is the lighting's strength, up to 1.
        Each point is moved towards the eye by `lift`.
        """
        camera = lighting.camera
        focal = camera.focal_length(lighting.size) / (camera.distance if camera.orthographic else 1)
        looks = {"discs": as_discs, "opacity": opacity, "relief": relief, "lift": lift}
        self._set_uniforms(lighting, planes, opacity >= 1, focal=focal, sizes=np.array(sizes), **looks)


class SurfaceLayer(_ShadedLayer):
    """Smoothly lit triangles, which may be translucent and cut by planes."""

    _SHADERS = _SURFACE_VERTEX, _SURFACE_FRAGMENT
    _sorted_for: tuple[float, float] | None = None

    def show_surface(
        self, points: Floats, triangles: Integers, normals: Floats, lifts: Floats | float = 0.0
    ) -> None:
        """Show a mesh. Each point is moved towards the eye by its lift, which leaves its image as it is."""
        self._points, self._triangles, self._sorted_for = points, triangles, None
        mesh = mesh_of(points)
        mesh.SetPolys(cell_array(triangles))
        self._show_with(mesh, np.column_stack([normals, np.broadcast_to(lifts, len(points))]), None)

    def sort(self, camera: Camera) -> None:
        """Order the triangles from far to near, in which order translucent ones blend correctly."""
        if self._mesh.GetNumberOfPoints() and self._sorted_for != (camera.azimuth, camera.elevation):
            self._sorted_for = camera.azimuth, camera.elevation
            heights = np.einsum("ij,j->i", self._points, camera.axes[2])[self._triangles].sum(axis=1)
            self._mesh.SetPolys(cell_array(self._triangles[heights.argsort()]))

    def shade(
        self,
        lighting: Lighting,
        planes: Floats,
        cut_width: float,
        *,
        opacity: tuple[float, float, float],
        relief: float = 1.0,
        gloss: float = 0.0,
        lift: float = 0.0,
    ) -> None:
        """Set the look for the next frame.

        `planes` `(P, 4)` hide the points where they are positive, and the cut gets a line of `cut_width`
        pixels. `opacity` has its value face on, its value edge on, and a factor for back faces. `lift`
        adds to that of every point.
        """
        cut: dict[str, Any] = {"cutWidth": cut_width, "cutColour": rgb(lighting.palette.ink) / 255}
        looks: dict[str, Any] = {"opacity": np.array(opacity), "relief": relief, "gloss": gloss, "lift": lift}
        self._set_uniforms(lighting, planes, min(opacity) >= 1, **looks, **cut)
