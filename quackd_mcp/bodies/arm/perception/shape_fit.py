"""From a patch of a frame to the simple solid on the table that would look like it. It needs OpenCV.

Each tangent to the patch's outline spans a plane with the camera's eye, and the solid must touch every such plane.
For a given yaw that is linear in the solid's position and size, so all yaws of all shapes are solved at once. Where
an outline leaves the height or the shape open, the edges inside the patch decide.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.view import Array, Mask, View, Window, contours, grown, shrunk
from quackd_mcp.common.geometry import Box, upright
from quackd_mcp.rendering.camera_model import Points

FLAT_M, THIN_M = 0.004, 0.007
LEAST_MARK_M = 0.035
"""A smaller mark cannot be told from the one visible face of something that stands."""


class Form(IntEnum):
    BOX = 0
    CYLINDER = 1
    LYING_CYLINDER = 2
    SPHERE = 3
    TAPERED = 4
    """A cup that is narrower at its foot."""


# Scores are negative log likelihoods. A form with more free lengths has to fit better by this much.
_HANDICAPS = np.array([1.7, 0.2, 1.3, 0, 2.4])
# How far the top of each form shifts for one unit of lean. The taller a form usually is, the further.
_LEANS = np.array([1, 1.5, 0.5, 0, 1])
# About how many independent measurements an outline holds, and the most that the edges inside it can add.
_MEASUREMENTS, _EDGE_WORTH = 12, 5.0
# An edge that is longer than this is worth more.
_LONG_EDGE_PX = 60
# A solid that scores within this of the best cannot be ruled out. One that is far off has to be twice as plainly worse.
_RIVAL, _FAR_M = 1.1, 0.02
# How far a true outline is from the one found: in pixels, and as a share of the size.
_NOISE_PX, _NOISE_SHARE = 0.35, 0.006
# Shares of the size. A calibration that is a few degrees out makes upright things lean, and real corners are round.
_LEAN, _ROUNDING = 0.07, 0.02
# The contrast at which an edge is half believed.
_FAINT, _UNTOLD = 0.03, 0.15
# Added to 8-bit levels, so that the noise on a black thing is not taken for edges.
_NOISY_LEVEL = 50
_TANGENTS, _HIDDEN_WEIGHT, _JUDGED = 28, 0.003, 60
_TURN = np.linspace(0, 2 * np.pi, _TANGENTS, endpoint=False)
_AROUND = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
_YAW_STEP = math.radians(4.5)
_FIRST_FORMS = np.array([Form.CYLINDER, Form.SPHERE, Form.TAPERED, *[Form.BOX] * 20, *[Form.LYING_CYLINDER] * 40])
_FIRST_YAWS = np.array([0, 0, 0, *range(20), *range(40)]) * _YAW_STEP
_ALONG = np.linspace(-0.8, 0.8, 11)


@dataclass(frozen=True, eq=False)
class Patch:
    window: Window
    mask: Mask
    hidden: Mask
    """Where else in the window the same thing could be without showing."""

    @property
    def corner(self) -> Array:
        return np.array([self.window[1].start, self.window[0].start])

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def shared(self, other: "Patch") -> int:
        """How many pixels both have."""
        low = np.maximum(self.corner, other.corner)[::-1]
        starts = [low - patch.corner[::-1] for patch in (self, other)]
        mine, theirs = (patch.mask[top:, left:] for patch, (top, left) in zip((self, other), starts, strict=True))
        rows, columns = np.minimum(mine.shape, theirs.shape)
        return int(np.count_nonzero(mine[:rows, :columns] & theirs[:rows, :columns]))

    @cached_property
    def hull(self) -> Array:
        return cv2.convexHull(np.concatenate(contours(self.mask))).reshape(-1, 2)

    @cached_property
    def convexity(self) -> float:
        """The share of its hull that is itself, or hidden."""
        inside = cv2.fillConvexPoly(np.zeros(self.mask.shape, np.uint8), self.hull, (1,)).view(bool)
        return 1 - float(np.count_nonzero(inside & ~grown(self.mask | self.hidden, 1)) / np.count_nonzero(inside))


@dataclass(frozen=True)
class Fit:
    box: Box
    """Its own x is along its longer side."""
    form: Form
    miss: float
    """How far its outline is from the patch's, as a multiple of what noise explains."""
    doubt_m: float
    """How far its centre could be from here and still look like this."""
    edges: float
    """From 0 to 1: how plainly the edges that it should have inside its outline are seen."""
    hidden: float
    """The share of its outline that is hidden."""
    score: float
    """Lower is likelier."""

    @property
    def flat(self) -> bool:
        return 2 * self.box.half[2] < FLAT_M


@dataclass(frozen=True)
class _Tangents:
    normals: Points
    """Of the planes, pointing away from the thing."""
    offsets: Points
    """How far along each normal its plane is from `origin`."""
    open: Mask
    """Whether the thing may reach past each plane, behind something."""
    origin: Points
    right: Points
    """The level direction that is across the line of sight."""
    noise_m: float
    usual: Points
    """What the unknowns would be guessed to be, unseen."""
    pull: Points
    """How firmly each is held to that, against a weight of 1 for a tangent."""


def _tangents(view: View, patch: Patch, base_m: float) -> _Tangents:
    """Half are evenly turned, which sees corners. Half are evenly spaced, which gives long edges their due."""
    rays = view.rays(patch.hull + patch.corner)
    ahead = rays.mean(axis=0) / np.linalg.norm(rays.mean(axis=0))
    right = np.array([ahead[1], -ahead[0], 0]) / max(math.hypot(*ahead[:2]), 1e-9)
    axes = np.array([right, np.cross(ahead, right)])
    corners = rays @ axes.T / (rays @ ahead)[:, None]
    sides = np.roll(corners, -1, axis=0) - corners
    lengths = np.hypot(*sides.T) + 1e-12
    ends = np.cumsum(lengths)
    along = (np.arange(_TANGENTS) + 0.5) / _TANGENTS * ends[-1]
    chosen = np.searchsorted(ends, along)
    outwards = sides[chosen, ::-1] * (1, -1) / lengths[chosen, None]
    outwards *= np.where(np.sum(outwards * (corners[chosen] - corners.mean(axis=0)), axis=1) < 0, -1, 1)[:, None]
    directions = np.concatenate([_AROUND, outwards])
    reaches = corners @ directions.T
    # A contour runs through the middles of the outermost pixels.
    half_pixel = 0.3 * ends[-1] / max(cv2.arcLength(patch.hull, True), 1)
    normals = directions @ axes - (reaches.max(axis=0) + half_pixel)[:, None] * ahead
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)

    share = ((ends[chosen] - along) / lengths[chosen])[:, None]
    on_sides = share * patch.hull[chosen] + (1 - share) * np.roll(patch.hull, -1, axis=0)[chosen]
    touching = np.concatenate([patch.hull[reaches[:, :_TANGENTS].argmax(axis=0)], np.rint(on_sides).astype(int)])
    origin = view.camera.eye + ahead * (view.camera.eye[2] - base_m) / max(-ahead[2], 0.05)
    origin[2] = base_m
    open_ = grown(patch.hidden, 3)[touching[:, 1], touching[:, 0]]
    pixel_m = view.pixel_m(patch.hull.mean(axis=0) + patch.corner)
    size_m = math.sqrt(patch.area) * pixel_m
    noise_m = math.hypot(_NOISE_PX * pixel_m, _NOISE_SHARE * size_m)
    # A weak pull towards a compact solid settles the lengths that nothing else does.
    usual = np.array([0, 0, 0.35 * size_m, 0.35 * size_m, 0.7 * size_m, 0, pixel_m])
    spreads = np.array([1, 1, 5 * size_m, 5 * size_m, 5 * size_m, _LEAN * size_m, pixel_m / 2 + _ROUNDING * size_m])
    pull = (noise_m / spreads) ** 2 * len(normals) / _MEASUREMENTS
    return _Tangents(normals, normals @ (view.camera.eye - origin), open_, origin, right, noise_m, usual, pull)


def _design(tangents: _Tangents, forms: Array, yaws: Points) -> Points:
    """How far each solid reaches along each normal, for one unit of each unknown."""
    x, y, z = tangents.normals.T
    level, upper = np.hypot(x, y), z > -0.12 * np.hypot(x, y)
    cos, sin = np.cos(yaws)[:, None], np.sin(yaws)[:, None]
    along = np.abs(x * cos + y * sin)
    rows = np.zeros((len(forms), len(x), 7))
    rows[..., 0], rows[..., 1], rows[..., 2], rows[..., 4] = x, y, along, np.maximum(z, 0)
    rows[..., 3] = np.abs(y * cos - x * sin)
    lying = forms == Form.LYING_CYLINDER
    rows[lying, :, 3], rows[lying, :, 4] = np.sqrt(np.maximum(1 - along[lying] ** 2, 0)) + z, 0
    rows[forms == Form.CYLINDER, :, 2:4] = np.stack([level, 0 * z], axis=1)
    rows[..., 5] = np.outer(_LEANS[forms], tangents.normals @ tangents.right * np.clip(0.5 + 10 * z, 0, 1))
    rows[..., 6] = 1 - rows[..., 2] - rows[..., 3] - np.where(lying[:, None], -z, np.abs(z))
    rows[forms == Form.SPHERE, :, 2:] = np.outer(1 + z, (1, 0, 0, 0, 0))
    rows[forms == Form.TAPERED, :, 6] = 0
    rows[forms == Form.TAPERED, :, 2:5] = np.stack([level * upper, level * ~upper, z * upper], axis=1)
    return rows


@dataclass(frozen=True)
class _Solids:
    """Candidates, one in each row."""

    forms: Array
    yaws: Points
    values: Points
    """The unknowns: x, y, half the length, half the width, the height, the lean and the radius of the corners."""
    covariances: Points
    squares: Points
    """The mean square of the misses."""

    def __getitem__(self, rows: Array) -> "_Solids":
        return _Solids(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "_Solids") -> "_Solids":
        return _Solids(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def halves(self) -> Points:
        a, b, h = self.values[:, 2:5].T
        lying, ball = self.forms == Form.LYING_CYLINDER, self.forms == Form.SPHERE
        width = np.where(lying | (self.forms == Form.BOX), b, a)
        return np.stack([a, width, np.where(lying | ball, width, np.maximum(h, 0) / 2)], axis=1)

    def scores(self, tangents: _Tangents) -> Points:
        a, b, h = self.values[:, 2:5].T
        possible = (self.halves[:, :2].min(axis=1) > 0.001) & (h > -FLAT_M)
        possible &= (self.forms != Form.TAPERED) | ((a > 0.022) & (0.55 * a < b) & (b < 0.9 * a) & (h > a))
        # Few things lie on their rim, and a box mostly lies on its largest side.
        narrow, height = 2 * self.halves[:, :2].min(axis=1), 2 * self.halves[:, 2]
        stubby, tall = (
            np.clip(5 * (1.9 - a / np.maximum(b, 1e-6)), 0, 4),
            np.interp(height / narrow, (1.1, 1.5, 6), (0, 1.6, 4)),
        )
        # One that points at the camera looks like one that stands, and to point there takes a coincidence.
        pointing = 1.5 * (np.abs(np.cos(self.yaws) * tangents.right[0] + np.sin(self.yaws) * tangents.right[1]) < 0.3)
        lopsided = np.where(
            self.forms == Form.LYING_CYLINDER,
            stubby + pointing * (a < 5 * b),
            tall * (self.forms == Form.BOX) * (1 + (np.maximum(a, b) > 2 * narrow)),
        )
        # Few are thin without being flat, and few flat ones are narrow.
        lopsided += np.where(height < FLAT_M, 1.0 + 2 * (narrow < LEAST_MARK_M), 2.0 * (height < THIN_M))
        likely = _MEASUREMENTS / 2 * np.log(1 + self.squares / tangents.noise_m**2) + _HANDICAPS[self.forms] + lopsided
        return np.asarray(likely + 1e3 * ~possible)


def _solve(tangents: _Tangents, forms: Array, yaws: Points) -> _Solids:
    rows = _design(tangents, forms, yaws)
    pull = np.diag(tangents.pull)
    weights = np.broadcast_to(np.where(tangents.open, 0.1, 1.0), rows.shape[:2])
    for _ in range(3 if tangents.open.any() else 1):
        weighted = rows.transpose(0, 2, 1) * weights[:, None]
        covariances = np.linalg.inv(weighted @ rows + pull)
        values = (covariances @ (weighted @ tangents.offsets + pull @ tangents.usual)[..., None])[..., 0]
        misses = (rows @ values[..., None])[..., 0] - tangents.offsets
        weights = _weights(tangents, misses)
    if tangents.open.any():
        seen = rows[:, ~tangents.open]
        covariances = np.linalg.inv(seen.transpose(0, 2, 1) @ seen + pull)
    return _Solids(forms, yaws, values, covariances, _squares(tangents, rows, values))


def _squares(tangents: _Tangents, rows: Points, values: Points) -> Points:
    misses = (rows @ values[..., None])[..., 0] - tangents.offsets
    unusual = (values - tangents.usual) ** 2 @ tangents.pull
    return np.asarray((np.sum(_weights(tangents, misses) * misses**2, axis=1) + unusual) / len(tangents.offsets))


def _weights(tangents: _Tangents, misses: Points) -> Points:
    """A solid may stick out past a plane where it is hidden, but must not fall short of it."""
    return np.where(tangents.open & (misses > 0), _HIDDEN_WEIGHT, 1.0)


def _other_heights(tangents: _Tangents, solids: _Solids) -> _Solids:
    """The same solids, taller or lower by as much as their outlines allow. The first of each is flat."""
    steps = np.array([0, -2.4, -1.8, -1.3, -0.8, -0.4, 0.4, 0.8, 1.3, 1.8, 2.4])
    each = solids[np.repeat(np.arange(len(solids.forms)), len(steps))]
    variances = each.covariances[:, 4, 4]
    sigmas = np.sqrt(variances * (each.squares + tangents.noise_m**2) * 2 * _TANGENTS / _MEASUREMENTS)
    by = np.tile(steps, len(solids.forms)) * np.minimum(sigmas, 0.015)
    by[:: len(steps)] = -each.values[:: len(steps), 4]
    values = each.values + each.covariances[:, 4] * (by / variances)[:, None]
    return replace(each, values=values, squares=_squares(tangents, _design(tangents, each.forms, each.yaws), values))


def _inner_edges(solids: _Solids, origin: Points, eye: Points) -> tuple[Points, Points]:
    """Points along two edges that each solid shows inside its outline, and how much each edge counts."""
    a, b, c = (half[:, None] for half in solids.halves.T)
    cos, sin = np.cos(solids.yaws)[:, None], np.sin(solids.yaws)[:, None]
    centres = origin[:2] + solids.values[:, :2]
    dx, dy = (axis[:, None] for axis in (eye[:2] - centres).T)
    towards_x, towards_y, ones = dx * cos + dy * sin, dy * cos - dx * sin, np.ones_like(_ALONG)
    end, side = np.sign(towards_x) * a * ones, np.sign(towards_y) * b * ones
    arc = np.concatenate([_ALONG - 1, _ALONG + 1]) * 0.55
    top = np.hstack([2 * c * ones] * 2)
    box = np.stack([np.hstack([end, a * _ALONG]), np.hstack([b * _ALONG, side]), top], axis=-1)
    around = np.arctan2(towards_y, towards_x) + arc
    rim = np.stack([a * np.cos(around), a * np.sin(around), top], axis=-1)
    around = np.arctan2(eye[2] - origin[2], towards_y) + arc
    cap = np.stack([np.hstack([end, end]), b * np.cos(around), b + b * np.sin(around)], axis=-1)
    is_box, lying = (solids.forms == Form.BOX)[:, None], (solids.forms == Form.LYING_CYLINDER)[:, None]
    x, y, z = np.moveaxis(np.where(is_box[..., None], box, np.where(lying[..., None], cap, rim)), -1, 0)
    points = np.stack([centres[:, :1] + x * cos - y * sin, centres[:, 1:] + x * sin + y * cos, origin[2] + z], axis=-1)
    # An edge counts by how wide the face below it looks.
    faces = np.hstack([np.maximum(np.abs(towards_x) - a, 0) * b, np.maximum(np.abs(towards_y) - b, 0) * a])
    shares = np.where(is_box, faces / (faces.sum(axis=1, keepdims=True) + 1e-12), 0.5)
    return points.reshape(len(a), 2, -1, 3), shares


def roughness(view: View, patch: Patch) -> float:
    """The usual contrast between neighbouring pixels inside it, which is high on a pattern."""
    levels, inner = cv2.log(view.smooth[patch.window] + np.float32(_NOISY_LEVEL)), shrunk(patch.mask, 2)
    steps = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[inner]
    return float(np.median(steps)) if len(steps) else 0.0


def _edge_evidence(view: View, patch: Patch, solids: _Solids, tangents: _Tangents) -> Points:
    points, shares = _inner_edges(solids, tangents.origin, np.array(view.camera.eye))
    points += np.outer(solids.values[:, 5] * _LEANS[solids.forms], tangents.right)[:, None, None]
    pixels = view.pixels(points) - patch.corner
    along = np.gradient(pixels, axis=2)
    across = along[..., ::-1] * (1, -1) / (np.linalg.norm(along, axis=-1, keepdims=True) + 1e-9)
    levels = cv2.log(view.smooth[patch.window] + np.float32(_NOISY_LEVEL))

    def sampled(image: Array, offset: float) -> Array:
        at = (pixels + offset * across).astype(np.float32).reshape(len(pixels), -1, 2)
        return np.asarray(cv2.remap(image, at[..., 0], at[..., 1], cv2.INTER_LINEAR).reshape(*pixels.shape[:3], -1))

    # An edge is a step that stands out from those beside it, unlike the blur of the outline or a curve's shading.
    steps = np.diff([sampled(levels, offset) for offset in (-3.6, -1.2, 1.2, 3.6)], axis=0)
    before, here, after = np.abs(np.sort(steps, axis=3)[:, :, :, len(_ALONG) // 2]).max(axis=-1)
    contrast = np.maximum(here - 0.8 * np.maximum(before, after), 0)
    inside = sampled(shrunk(patch.mask, 3).astype(np.float32), 0).mean(axis=(2, 3)) > 0.6
    evidence = np.sum(shares * np.where(inside, contrast / (contrast + _FAINT), _UNTOLD), axis=1)
    # The lack of an edge speaks for a flat thing, but only on a surface that would show one.
    telling = roughness(view, patch) < 2 * _FAINT and view.smooth[patch.window][patch.mask].mean() > _NOISY_LEVEL
    evidence[2 * solids.halves[:, 2] < FLAT_M] = 0.45 if telling else 0
    return np.where(solids.forms == Form.SPHERE, _UNTOLD, evidence)


def fit_solid(view: View, patch: Patch, base_m: float) -> Fit | None:
    """The likeliest solid that stands at the height `base_m`. None if no solid could look like this."""
    if len(patch.hull) < 3:
        return None
    tangents = _tangents(view, patch, base_m)
    noise_m = tangents.noise_m
    solids = _solve(tangents, _FIRST_FORMS, _FIRST_YAWS)
    scores, turned = solids.scores(tangents), np.array([Form.BOX, Form.LYING_CYLINDER])
    best_yaws = [solids.yaws[np.where(solids.forms == form, scores, np.inf).argmin()] for form in turned]
    finer = np.add.outer(best_yaws, np.linspace(-0.6, 0.6, 12) * _YAW_STEP)
    solids += _solve(tangents, np.repeat(turned, 12), finer.ravel())

    scores = solids.scores(tangents)
    with_height = np.isin(solids.forms, (Form.BOX, Form.CYLINDER))
    solids += _other_heights(tangents, solids[np.where(with_height, scores, np.inf).argsort()[:4]])
    scores = solids.scores(tangents)
    likeliest = scores.argsort()[:_JUDGED]
    solids, scores = solids[likeliest], scores[likeliest]
    if scores[0] >= 1e3:
        return None
    edges = _edge_evidence(view, patch, solids, tangents)
    scores -= _EDGE_WORTH * edges * np.clip(math.sqrt(patch.area) / _LONG_EDGE_PX, 1, 2)
    best = int(scores.argmin())

    halves = solids.halves
    centres = tangents.origin + np.column_stack([solids.values[:, :2], halves[:, 2]])
    distances = np.linalg.norm(centres - centres[best], axis=1)
    apart_m = distances[scores < scores[best] + np.where(distances > _FAR_M, 2 * _RIVAL, _RIVAL)].max()
    covariance = solids.covariances[best]
    at_this_height = covariance - np.outer(covariance[4], covariance[4]) / covariance[4, 4]
    spread_m = math.sqrt(np.trace(at_this_height[:2, :2]) * (solids.squares[best] + noise_m**2) * 8)
    (a, b, c), yaw, (x, y, z) = halves[best].tolist(), float(solids.yaws[best]), centres[best].tolist()
    if b > a:
        a, b, yaw = b, a, yaw + math.pi / 2
    return Fit(
        Box(upright((x, y, z), yaw), (a, b, c)),
        Form(solids.forms[best]),
        math.sqrt(solids.squares[best]) / noise_m,
        math.hypot(apart_m, spread_m),
        float(edges[best]),
        float(max(tangents.open[_TANGENTS:].mean(), 0.85 * tangents.open[:_TANGENTS].mean())),
        float(scores[best]),
    )
