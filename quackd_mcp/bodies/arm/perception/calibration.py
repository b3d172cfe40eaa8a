"""From photos of a marker on known spots to a calibration, or to the likely reason why there is none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from PIL.Image import Image

from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration, told
from quackd_mcp.bodies.arm.perception import markers
from quackd_mcp.bodies.arm.perception.camera_fit import CameraFit, fit_camera
from quackd_mcp.bodies.arm.perception.camera_shift import can_be_checked, moved_between, reference_from
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import Box, Vector, shifted
from quackd_mcp.rendering.camera_model import Pixel, Points

FEWEST_SPOTS = 6
MOST_MISS_M = 0.008
# Seen from higher than this, a tall thing looks like a flat one. From lower, a pixel covers too much table.
ELEVATIONS_DEG = (20, 75)

# The fit takes up much of the error of a few spots, so their scatter is bounded as well as their worst miss.
_MOST_NOISE_M = 0.0035
# A spot is left out only if the others put it this far away. Else dropping spots would make any set agree.
_OUTLIER_M = 0.01
_MOST_DOUBT_M = 0.01
# A scatter like this is not that of a careless hand.
_UNRELATED_M = 0.03
# Where the expected error is reported: on the table, within 60 degrees of straight ahead, at each distance.
_BEARINGS, _NEAR_M, _FAR_M = np.radians(np.arange(-60, 61, 15)), (0.15, 0.2, 0.25), (0.3, 0.35, 0.4)

Say = Callable[[str], None]


@dataclass(frozen=True)
class Photo:
    spot: Vector
    image: Image
    arm: Sequence[Box]


def from_photos(
    name: str, label: str, photos: Sequence[Photo], table_m: float, cube_m: float, say: Say
) -> CameraCalibration:
    frames = [photo.image for photo in photos]
    if len(frames) < FEWEST_SPOTS:
        raise _not_saved(
            f"the arm reached {len(frames)} of the spots, and {FEWEST_SPOTS} are needed", "Clear the table"
        )
    if len({frame.size for frame in frames}) > 1:
        raise _not_saved("the camera's frames changed size", "Give its width and height in --camera-url")
    size, background = frames[0].size, markers.median(frames)
    sightings = _sightings(label, photos, background)
    if rough := fit_camera(*_arrays([(photo.spot, pixel) for photo, pixel in sightings]), size):
        if moved_between(frames[0], frames[-1], rough.camera, table_m, [*photos[0].arm, *photos[-1].arm]):
            raise _not_saved("the camera moved during the calibration, or the light went", "Fix it firmly")
        # The middle of a cube that the arm half hides is seen several millimetres out.
        whole = [(photo, pixel) for photo, pixel in sightings if not _hidden(photo, rough.camera.eye, cube_m)]
        sightings = whole if len(whole) > FEWEST_SPOTS + 1 else sightings
    measured = measure(name, size, [(photo.spot, pixel) for photo, pixel in sightings], cube_m, say)
    camera = measured.for_frames_of(name, size)
    reference = reference_from(background, frames, camera, table_m, [photo.arm for photo in photos])
    if not can_be_checked(reference, camera):
        say("The view is so plain that a bump to the camera may go unnoticed. Keep some fixed things in view.")
    return measured.model_copy(update={"reference": reference})


def _not_saved(cause: str, cure: str) -> QuackdError:
    return QuackdError(f"{cause}, so nothing was saved. {cure}")


def _sightings(label: str, photos: Sequence[Photo], background: Image) -> list[tuple[Photo, Pixel]]:
    seen = [markers.candidates(label, photo.image, background) for photo in photos]
    found = markers.followed(np.array([photo.spot for photo in photos]), seen)
    if len(found) >= FEWEST_SPOTS:
        return [(photos[index], pixel) for index, pixel in found.items()]
    still = len(found) < 2 and all(markers.candidates(label, photo.image) for photo in photos)
    raise _not_saved(
        f"the camera saw {len(found)} of the spots, and {FEWEST_SPOTS} are needed",
        f"What matches '{label}' never moved: check --marker, and that the camera's picture is live"
        if still
        else "Check --marker and the light, and that the camera sees the table 10 to 30 cm in front of the arm",
    )


def _hidden(photo: Photo, eye: Vector, cube_m: float) -> bool:
    return any(box.padded((cube_m / 2,) * 3).crossed_by(eye, shifted(photo.spot, eye, -1)) for box in photo.arm)


def measure(
    name: str, size: tuple[int, int], spots: Sequence[tuple[Vector, Pixel]], cube_m: float, say: Say = lambda _: None
) -> CameraCalibration:
    """Fit a camera to where it saw each spot, or say why it cannot be trusted."""
    points, pixels = _arrays(spots)
    fit = _agreeing(points, pixels, size, say)
    if fit is None:
        raise _why_not(points, pixels, size)
    camera = fit.camera
    x, y, z = camera.eye - points.mean(axis=0)
    elevation = math.degrees(math.atan2(z, math.hypot(x, y)))
    if not ELEVATIONS_DEG[0] <= elevation <= ELEVATIONS_DEG[1]:
        raise _not_saved(
            f"the camera looks down at {elevation:.0f} degrees, where heights and distances cannot both be seen",
            f"Mount it to look down at {ELEVATIONS_DEG[0]} to {ELEVATIONS_DEG[1]}",
        )
    near_m, far_m = (_doubt_m(fit, reaches, points[0, 2]) for reaches in (_NEAR_M, _FAR_M))
    if near_m > _MOST_DOUBT_M:
        raise _not_saved(
            f"the {len(spots)} spots that were seen leave positions up to {near_m * 1000:.0f} mm in doubt",
            "Move the camera so that the spots on both sides are in view",
        )
    say(
        f"Expect positions to be up to {math.ceil(near_m * 1000)} mm out within {_NEAR_M[-1] * 100:.0f} cm of the "
        f"base, and {math.ceil(max(near_m, far_m) * 1000)} mm at {_FAR_M[-1] * 100:.0f} cm."
    )
    return CameraCalibration(
        camera=name,
        size=size,
        matrix=camera.matrix.tolist(),
        eye=camera.eye,
        cube_m=cube_m,
        miss_m=fit.misses_m.max(),
        lens=camera.lens and asdict(camera.lens),
    )


def _arrays(spots: Sequence[tuple[Vector, Pixel]]) -> tuple[Points, Points]:
    return np.array([point for point, _ in spots], float), np.array([pixel for _, pixel in spots], float)


def _agrees(fit: CameraFit | None) -> bool:
    return fit is not None and fit.misses_m.max() <= MOST_MISS_M and fit.noise_m <= _MOST_NOISE_M


def _agreeing(points: Points, pixels: Points, size: tuple[int, int], say: Say) -> CameraFit | None:
    """The fit to all the spots, or to all but a few that are plainly wrong."""
    kept, fit = list(range(len(points))), fit_camera(points, pixels, size)
    while not _agrees(fit) and len(kept) > max(FEWEST_SPOTS + 1, 0.8 * len(points)):
        fewer = ([index for index in kept if index != dropped] for dropped in kept)
        fits = [(each, rest) for rest in fewer if (each := fit_camera(points[rest], pixels[rest], size))]
        if not fits:
            return None
        fit, kept = min(fits, key=lambda pair: pair[0].noise_m)
    if fit is None or not _agrees(fit):
        return None
    dropped = [(points[index], pixels[index]) for index in range(len(points)) if index not in kept]
    placed = [(point, fit.camera.at_height(pixel, point[2])) for point, pixel in dropped]
    if any(at and math.dist(point, at) < _OUTLIER_M for point, at in placed):
        return None
    for point, _ in placed:
        say(f"{told(point.tolist())} was left out, because the marker was not there or was partly hidden.")
    return fit


def _why_not(points: Points, pixels: Points, size: tuple[int, int]) -> QuackdError:
    if _agrees(fit_camera(points * (1, -1, 1), pixels, size)):
        cure = "Turn off the camera's mirroring, and measure y towards the arm's own left"
        return _not_saved("the spots appear mirrored", cure)
    if (fit := fit_camera(points, pixels, size)) is None or fit.noise_m > _UNRELATED_M:
        cure = "Something else of the marker's colour may have moved in view, or the picture may lag behind"
        return _not_saved("what was seen is nothing like the spots", cure)
    return _not_saved(
        "the spots do not agree",
        f"They are typically {fit.noise_m * 1000:.0f} mm out, and {told(points[fit.misses_m.argmax()].tolist())} is "
        "the worst. With --ruler, measure to the marker's middle. If the arm carried it, run `quackd arm align` "
        "again, and check that the cube does not slip",
    )


def _doubt_m(fit: CameraFit, reaches_m: Sequence[float], height_m: float) -> float:
    """The largest error to expect among the places at those distances that the camera sees."""
    places = np.array(
        [(far * math.cos(turn), far * math.sin(turn), height_m) for far in reaches_m for turn in _BEARINGS]
    )
    pixels = fit.camera.pixels(places)
    in_view = places[((pixels > 0) & (pixels < fit.camera.size)).all(axis=1)]
    return float(fit.doubts_m(in_view).max()) if len(in_view) else 0
