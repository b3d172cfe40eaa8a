"""A webcam over a desk, made without the product's drawing or camera model.

MuJoCo renders the maker's meshes on a textured table, with shadows. OpenCV then bends the picture as a wide lens does,
and adds blur, vignetting, noise and JPEG loss. It needs OSMesa (`apt-get install libosmesa6`) and MUJOCO_GL=osmesa.
"""

import math
from dataclasses import dataclass

import cv2
import mujoco
import numpy as np
from PIL import Image

from tests.support.commands import SAMPLES

SIZE = (960, 540)
INTRINSICS = np.array([[700.0, 0, 488], [0, 700, 281], [0, 0, 1]])
DISTORTION = np.array([-0.4, 0.16, 0.001, -0.0005, 0])
TABLES = ("pine", "walnut", "laminate")
PATTERNS = ("stripes", "checks", "print")

_GEOM = mujoco.mjtGeom
_PINHOLE, _PINHOLE_FOCAL = (1230, 710), 660
_NOISE, _CUP_STAVES, _CUP_WALL_M = 3.0, 48, 0.003


@dataclass(frozen=True)
class Desk:
    """What stays the same between a calibration and its use."""

    eye: tuple = (0.58, 0.1, 0.36)
    towards: tuple = (0.2, 0, 0)
    table: str = "pine"
    arm_colour: tuple = (1, 0.82, 0.12)

    @property
    def axes(self):
        """The camera's right, down and ahead, as rows."""
        ahead = np.subtract(self.towards, self.eye)
        right = np.cross(ahead, (0.02, 0.03, 1))
        return np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(ahead, right), ahead)])

    def pixels(self, points):
        """Where points truly appear, measured from the frame's corner."""
        own = (np.reshape(points, (-1, 3)) - self.eye) @ self.axes.T
        return cv2.projectPoints(own, np.zeros(3), np.zeros(3), INTRINSICS, DISTORTION)[0].reshape(-1, 2) + 0.5


def _clouds(rng, rows, columns, side=1024):
    return cv2.resize(rng.normal(size=(rows, columns)), (side, side), interpolation=cv2.INTER_CUBIC)


def _textures():
    rng = np.random.default_rng(0)
    rings = np.sin(np.linspace(0, 420, 1024) + 5 * _clouds(rng, 5, 14))
    grain = (0.045 * rings + 0.035 * _clouds(rng, 24, 700) + 0.03 * _clouds(rng, 4, 16))[..., None]
    yield "pine", (1 + grain * (0.9, 1.1, 1.4)) * (0.76, 0.62, 0.44)
    yield "walnut", (1 + 1.6 * grain) * (0.45, 0.32, 0.23)
    yield "laminate", (1 + 0.02 * _clouds(rng, 500, 500) + 0.012 * _clouds(rng, 9, 9))[..., None] * (0.7, 0.71, 0.7)
    yield "floor", (1 + 0.15 * _clouds(rng, 60, 60))[..., None] * (0.3, 0.28, 0.3)
    down, across = np.mgrid[:96, :96]
    yield "stripes", np.where((across + down)[..., None] // 24 % 2, (0.9, 0.9, 0.88), (0.75, 0.12, 0.15))
    yield "checks", np.where((across // 24 + down // 24)[..., None] % 2, (0.1, 0.2, 0.55), (0.92, 0.85, 0.3))
    yield "print", cv2.resize(rng.uniform(0.05, 0.95, (6, 6, 3)), (96, 96), interpolation=cv2.INTER_NEAREST)


def _welded(path, grid_m=0.0008):
    """A mesh with vertices that are under a pixel apart joined, which makes a frame several times quicker."""
    corners = np.fromfile(path, [("normal", "3f4"), ("corners", "(3,3)f4"), ("", "u2")], offset=84)["corners"]
    corners = corners.reshape(-1, 3)
    _, first, index = np.unique(np.round(corners / grid_m) @ (1, 1e3, 1e6), return_index=True, return_inverse=True)
    faces = index.reshape(-1, 3)
    return corners[first].ravel(), faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)].ravel()


def _room(desk):
    folder = SAMPLES / "so101-model"
    spec = mujoco.MjSpec.from_file(str(folder / "so101_new_calib.xml"))
    for geom in [geom for geom in spec.geoms if geom.group == 3]:
        spec.delete(geom)
    for mesh in spec.meshes:
        mesh.name = mesh.file.removesuffix(".stl")
        (mesh.uservert, mesh.userface), mesh.file = _welded(folder / "assets" / mesh.file), ""
    for material in spec.materials:
        if not material.name.startswith("sts"):
            material.rgba = (*desk.arm_colour, 1)
    for name, colours in _textures():
        side, kind = (
            len(colours),
            mujoco.mjtTexture.mjTEXTURE_CUBE if name in PATTERNS else mujoco.mjtTexture.mjTEXTURE_2D,
        )
        faces = 6 if name in PATTERNS else 1
        texture = spec.add_texture(name=name, type=kind, width=side, height=side * faces, nchannel=3)
        texture.data = (np.clip(colours, 0, 1) * 255).astype(np.uint8).tobytes() * faces
        spec.add_material(name=name, specular=0.15).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    world = spec.worldbody
    world.add_geom(type=_GEOM.mjGEOM_BOX, pos=(0.3, 0, -0.015), size=(0.4, 0.55, 0.015), material=desk.table)
    world.add_geom(type=_GEOM.mjGEOM_PLANE, pos=(0, 0, -0.7), size=(4, 4, 1), material="floor")
    rng = np.random.default_rng(1)
    for bearing in np.linspace(1.2, 5.1, 12):
        far, half = rng.uniform(1, 1.5), rng.uniform(0.08, 0.25, 3)
        place = (far * math.cos(bearing), far * math.sin(bearing), half[2] - 0.7)
        world.add_geom(type=_GEOM.mjGEOM_BOX, pos=place, size=half, rgba=(*rng.uniform(0.05, 0.9, 3), 1))
    world.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=True, specular=(0.1,) * 3)
    quat = np.empty(4)
    mujoco.mju_mat2Quat(quat, (desk.axes.T * (1, -1, -1)).ravel())
    world.add_camera(pos=desk.eye, quat=quat, fovy=math.degrees(2 * math.atan(_PINHOLE[1] / 2 / _PINHOLE_FOCAL)))
    spec.visual.global_.offwidth, spec.visual.global_.offheight = _PINHOLE
    spec.visual.quality.shadowsize, spec.visual.quality.offsamples = 2048, 0
    spec.stat.extent, spec.visual.map.shadowclip, spec.visual.map.znear = 1, 0.6, 0.05
    return spec.compile()


class DeskRenderer:
    """Use it on one thread only, since that thread owns the GL context."""

    def __init__(self, desk):
        self.desk, self._model = desk, _room(desk)
        self._data = mujoco.MjData(self._model)
        self._renderer = mujoco.Renderer(self._model, *_PINHOLE[::-1], max_geom=500)
        grid = np.mgrid[: SIZE[1], : SIZE[0]][::-1].reshape(2, -1).T.astype(np.float32)
        rays = cv2.undistortPoints(grid[:, None], INTRINSICS, DISTORTION, criteria=(cv2.TERM_CRITERIA_COUNT, 30, 0))
        rays = rays.reshape(*SIZE[::-1], 2)
        self._lens = (rays * _PINHOLE_FOCAL + np.subtract(_PINHOLE, 1) / 2).astype(np.float32)
        self._vignette = 1 - 0.22 * (rays**2).sum(axis=2, keepdims=True)
        self.relight(0)

    def relight(self, seed):
        """A lamp from any side, of any strength and warmth."""
        self._rng = rng = np.random.default_rng(seed)
        bearing, elevation = rng.uniform(0, 2 * math.pi), math.radians(rng.uniform(40, 80))
        lamp = np.array([math.cos(bearing), math.sin(bearing), math.tan(elevation)]) * math.cos(elevation)
        warmth = 1 + rng.uniform(-0.08, 0.12) * np.array([1, 0, -1])
        self._model.light_pos[0], self._model.light_dir[0] = (0.2, 0, 0) + 1.5 * lamp, -lamp
        self._model.light_diffuse[0] = rng.uniform(0.3, 0.55) * warmth
        self._model.vis.headlight.ambient, self._model.vis.headlight.diffuse = rng.uniform(0.3, 0.42) * warmth, 0.2
        self._model.vis.headlight.specular = 0

    def frame(self, angles, things, looks):
        """`looks` has, by each thing's name, a colour or one of `PATTERNS`."""
        self._data.qpos[:] = angles
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        self._renderer.update_scene(self._data, 0)
        for thing in things:
            for part in _parts(thing):
                self._add(*part, looks[thing.name])
        bent = cv2.remap(self._renderer.render(), self._lens, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        exposed = cv2.GaussianBlur(bent, (0, 0), 0.7) * self._vignette
        exposed += _NOISE * self._rng.standard_normal(exposed.shape, np.float32)
        _, file = cv2.imencode(
            ".jpg", np.clip(exposed, 0, 255).astype(np.uint8)[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 85)
        )
        return Image.fromarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))

    def close(self):
        self._renderer.close()

    def _add(self, kind, half, centre, axes, look):
        scene, patterned = self._renderer.scene, look in PATTERNS
        geom, scene.ngeom = scene.geoms[scene.ngeom], scene.ngeom + 1
        size = (half[0], half[2], 0) if kind == _GEOM.mjGEOM_CYLINDER else half
        mujoco.mjv_initGeom(
            geom, kind, np.array(size), centre, axes.ravel(), np.float32((1,) * 4 if patterned else (*look, 1))
        )
        geom.category, geom.specular = mujoco.mjtCatBit.mjCAT_DYNAMIC, 0.2
        if patterned:
            geom.matid = self._model.material(look).id


def _parts(thing):
    shape, (frame, half) = thing.shape, thing.box
    if shape != "box":
        frame, radius, length = thing.cylinder
        half = radius, radius, length
    centre, axes = np.array(frame.origin), np.array(frame[1:]).T
    if shape != "cup":
        yield _GEOM.mjGEOM_CYLINDER if shape == "cylinder" else _GEOM.mjGEOM_BOX, half, centre, axes
        return
    radius, wall = half[0], _CUP_WALL_M / 2
    yield _GEOM.mjGEOM_CYLINDER, (radius - wall, radius - wall, wall), centre - axes[:, 2] * (half[2] - wall), axes
    for turn in np.linspace(0, 2 * math.pi, _CUP_STAVES, endpoint=False):
        own = axes @ cv2.Rodrigues(np.array([0, 0, turn]))[0]
        stave = (wall, radius * math.tan(math.pi / _CUP_STAVES), half[2])
        yield _GEOM.mjGEOM_BOX, stave, centre + own[:, 0] * (radius - wall), own
