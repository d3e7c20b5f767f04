"""A patch: the rays of one scan that pass near a place, each linked to its four neighbours.

A patch has its own view frame. The sensor is at zero, z points at the place, x runs along the
direction in which the rays lie closest, and lengths are in units of `scale`, about a radius.
Nothing is assumed about the order of the points or the sensor's pattern.
"""

from __future__ import annotations

import math

import numpy as np

from hyperfit_ros.algebra import Vector, added, dot, read, scaled, turned, turned_back, write
from hyperfit_ros.jit import Array, Record, record, subkernel

RIGHT, UP, LEFT, DOWN = range(4)
NO_RAY = -1
LOST_RANGE = 1e9
"""The range of a ray that is not in the cloud: it met the sky, was lost or was cropped away."""

RAY = record(
    x=float,  # the unit direction
    y=float,
    z=float,
    range=float,
    source=np.int32,  # the point's flat index in the scan
    pixel=np.int32,
    ring=int,
    neighbours=(np.int32, 4),  # RIGHT, UP, LEFT and DOWN, or NO_RAY
    # What a fit makes of the ray:
    share=float,  # 1 over the number of times that it occurs
    aside=float,  # its squared distance from the centre, in radii
    aimed=float,  # the chance that it meets the target
    depth=float,  # its range less that of its closest approach, in radii
    error=float,  # its range less the surface's
    precision=float,  # of that error
    if_missed=float,  # the density of its range if it misses the target,
    regardless=float,  # and whether or not it does
    weight=float,  # the probability that it ends on the target
)

_IMAGE = 192
"""Pixels along each side of the image in which neighbours are looked up. A pixel is half the
rays' spacing, so a denser patch is linked as if its rays were 1/85 of its width apart."""
_LOOK = 8
"""Pixels that are searched for a neighbour: four ray spacings, to bridge lost returns."""
_SAMPLES = 5
"""Rays at which the spacing is measured."""
_IRREGULAR = 0.2
"""The `scatter` from which rays form no grid."""
_OTHER_SURFACE = 0.5
"""Two echoes of one ray that lie further apart than this come from two surfaces."""
_SAME_RAY = 1e-4
"""Rays that pass closer together than this are one ray, repeated."""

LATTICE = record(axis=(float, 3), angles=(float, 2), scatter=float)
"""The direction in which rays lie closest, in the cloud's frame, and the angles between them along
it and across it. With angles of zero it is unknown. `scatter` is the mean relative deviation of the
gaps along it: 0 for a grid, and about 0.5 for random rays."""

PATCH = record(
    lattice=LATTICE,  # `link` measures it, unless the caller has filled it in
    frame=(float, (3, 3)),  # the view's axes in the cloud's frame, as columns
    scale=float,
    distance=float,  # of the place
    reach=float,  # the patch holds the rays that pass within this of the place
    returns=int,  # the rays that are in the cloud come first
    count=int,
    thinning=float,  # rays of the scan for each one in the patch
    spacing=(float, 2),  # between rays, along x and y; infinite if there is a single row
    samples=(int, _SAMPLES),
    gaps=(float, (2, 2 * _SAMPLES)),
    image=(np.int32, _IMAGE**2),
)

MOST_LOST = _IMAGE**2
"""Room that a table of rays needs beyond the scan's own points."""


@subkernel
def open_patch(patch: Record, place: Vector, scale: float, reach: float) -> None:
    """Start an empty patch about `place`, which is relative to the sensor."""
    distance = math.sqrt(dot(place, place))
    x, y, z = scaled(place, 1.0 / distance)
    # Any two axes across the view will do. These have no pole (Frisvad; Duff and colleagues).
    sign = math.copysign(1.0, z)
    a = -1.0 / (sign + z)
    frame = patch.frame
    write(frame[0], (1.0 + sign * x * x * a, x * y * a, x))
    write(frame[1], (sign * x * y * a, sign + y * y * a, y))
    write(frame[2], (-sign * x, -y, z))
    patch.scale, patch.distance, patch.reach = scale, distance / scale, reach / scale
    patch.returns = patch.count = 0
    patch.lattice.angles[0] = 0.0


@subkernel
def add_ray(patch: Record, rays: Array, point: Vector, shift: Vector, source: int) -> bool:
    """Add the ray to `point` if it passes within reach, after moving it by `shift`."""
    length = math.sqrt(dot(point, point))
    along = dot(point, shift) / length
    # A shifted ray no longer starts at the sensor. The one that crosses it at the place does.
    at_place = added(scaled(point, (patch.distance * patch.scale - along) / length), shift, 1.0)
    view = turned_back(patch.frame, at_place)
    x, y, z = scaled(view, 1.0 / math.sqrt(dot(view, view)))
    if not (z > 0.0 and (x * x + y * y) * patch.distance**2 < patch.reach**2):
        return False
    ray = rays[patch.count]
    ray.x, ray.y, ray.z, ray.source = x, y, z, source
    ray.range = math.sqrt(length * (length + 2.0 * along) + dot(shift, shift)) / patch.scale
    patch.returns = patch.count = patch.count + 1
    return True


@subkernel
def link(patch: Record, rays: Array) -> None:
    """Find each ray's neighbours, and add the lost rays that lie next to those in the cloud."""
    lattice, known = patch.lattice, patch.lattice.angles[0] > 0.0
    if not known:
        _choose_samples(patch, rays)
        _find_axis(patch, rays)
    _align(patch, rays)
    if not known:
        _measure_angles(patch, rays)
    patch.spacing[0], patch.spacing[1] = (
        lattice.angles[0] * patch.distance,
        lattice.angles[1] * patch.distance,
    )
    least = 4.0 * patch.reach / (_IMAGE - 2 * _LOOK - 6)
    step_x = min(max(patch.spacing[0], least), 2.0 * patch.reach) / patch.distance
    step_y = min(max(patch.spacing[1], least), 2.0 * patch.reach) / patch.distance
    edge = patch.reach / patch.distance
    width = 2 * (int(2.0 * edge / step_x) + _LOOK + 2)
    height = 2 * (int(2.0 * edge / step_y) + _LOOK + 2)
    image = patch.image
    for pixel in range(width * height):
        image[pixel] = NO_RAY
    for i in range(patch.returns):
        ray = rays[i]
        column, row = (
            int(2.0 * ray.x / step_x + width // 2),
            int(2.0 * ray.y / step_y + height // 2),
        )
        ray.pixel = row * width + column
        other = image[ray.pixel]
        if other == NO_RAY or ray.range < rays[other].range:
            image[ray.pixel] = i
    _share_repeats(patch, rays)
    for side in range(4):
        sign = 1 if side in (RIGHT, UP) else -1
        ahead, across = (sign, width) if side in (RIGHT, LEFT) else (sign * width, 1)
        dx, dy = (sign * step_x, 0.0) if side in (RIGHT, LEFT) else (0.0, sign * step_y)
        first_new = patch.count
        for i in range(patch.returns):
            ray = rays[i]
            ray.neighbours[side] = _look(image, ray.pixel, ahead, across)
            x, y = ray.x + dx, ray.y + dy
            missing = ray.neighbours[side] == NO_RAY and image[ray.pixel] == i
            if missing and x * x + y * y < min(edge * edge, 1.0) and patch.count < len(rays):
                lost = rays[patch.count]
                lost.x, lost.y, lost.z = x, y, math.sqrt(1.0 - x * x - y * y)
                lost.range, lost.pixel, lost.share = LOST_RANGE, ray.pixel + 2 * ahead, 1.0
                ray.neighbours[side] = patch.count
                patch.count += 1
        for i in range(first_new, patch.count):  # only now, so that the rays' order cannot matter
            image[rays[i].pixel] = i


@subkernel
def _look(image: Array, pixel: int, ahead: int, across: int) -> int:
    """Return the first ray in a corridor three pixels wide."""
    if image[pixel + 2 * ahead] != NO_RAY:  # where a regular pattern puts it
        return image[pixel + 2 * ahead]
    for step in range(1, _LOOK + 1):
        middle = pixel + step * ahead
        for place in (middle, middle + across, middle - across):
            if image[place] != NO_RAY:
                return image[place]
    return NO_RAY


@subkernel
def _share_repeats(patch: Record, rays: Array) -> None:
    """Let a ray that occurs several times count once.

    Of a dual return on an edge, the echo from behind the target says nothing more.
    """
    for i in range(patch.returns):
        rays[i].share = 0.0
    for counted in range(2):
        for i in range(patch.returns):
            ray, first = rays[i], rays[patch.image[rays[i].pixel]]
            same = (abs(ray.x - first.x) + abs(ray.y - first.y)) * patch.distance < _SAME_RAY
            if counted:
                if patch.image[ray.pixel] != i:
                    ray.share = 1.0 / first.weight if same else 1.0
                split = same and first.weight == 2.0 and ray.range > first.range + _OTHER_SURFACE
                if split and first.range > patch.distance - _OTHER_SURFACE - 1.0:
                    ray.share, first.share = 0.0, 1.0
                elif first.share > 1.0:
                    first.share = 1.0 / first.weight
            elif same:
                first.share += 1.0
                first.weight = first.share


@subkernel
def _choose_samples(patch: Record, rays: Array) -> None:
    """Choose the distinct rays that pass nearest to the place."""
    nearest = 2.0
    for sample in range(_SAMPLES):
        best, chosen = -1.0, patch.samples[sample - 1] if sample else 0
        for i in range(patch.returns):
            if best < rays[i].z < nearest:
                best, chosen = rays[i].z, i
        patch.samples[sample], nearest = chosen, best - 0.5 * (_SAME_RAY / patch.distance) ** 2


@subkernel
def _find_axis(patch: Record, rays: Array) -> None:
    """Take the mean direction from the samples to their nearest neighbours."""
    same = (_SAME_RAY / patch.distance) ** 2
    cos2 = sin2 = 0.0  # of twice the angle, which does not tell left from right
    for sample in range(_SAMPLES):
        here, least, cos, sin = rays[patch.samples[sample]], math.inf, 0.0, 0.0
        for i in range(patch.returns):
            dx, dy = rays[i].x - here.x, rays[i].y - here.y
            if same < dx * dx + dy * dy < least:
                least, cos, sin = dx * dx + dy * dy, dx * dx - dy * dy, 2.0 * dx * dy
        cos2, sin2 = cos2 + cos / least, sin2 + sin / least
    angle = 0.5 * math.atan2(sin2, cos2)
    write(patch.lattice.axis, turned(patch.frame, (math.cos(angle), math.sin(angle), 0.0)))


@subkernel
def _align(patch: Record, rays: Array) -> None:
    """Turn the view about z, so that x runs along the lattice's axis."""
    frame = patch.frame
    cos, sin, _ = turned_back(frame, read(patch.lattice.axis))
    length = math.sqrt(cos * cos + sin * sin)
    cos, sin = (cos / length, sin / length) if length > 0.0 else (1.0, 0.0)
    for i in range(patch.returns):
        ray = rays[i]
        ray.x, ray.y = cos * ray.x + sin * ray.y, cos * ray.y - sin * ray.x
    for j in range(3):
        x, y = frame[j, 0], frame[j, 1]
        frame[j, 0], frame[j, 1] = cos * x + sin * y, cos * y - sin * x


@subkernel
def _measure_angles(patch: Record, rays: Array) -> None:
    """Take the median gap from the samples to the next ray, in quadrants along x and along y."""
    gaps, same = patch.gaps, _SAME_RAY / patch.distance
    for sample in range(_SAMPLES):
        here = rays[patch.samples[sample]]
        right = left = up = down = math.inf
        for i in range(patch.returns):
            dx, dy = rays[i].x - here.x, rays[i].y - here.y
            square = dx * dx + dy * dy
            right = min(right, square if dx > abs(dy) + same else math.inf)
            left = min(left, square if -dx > abs(dy) + same else math.inf)
            up = min(up, square if dy > abs(dx) + same else math.inf)
            down = min(down, square if -dy > abs(dx) + same else math.inf)
        gaps[0, 2 * sample], gaps[0, 2 * sample + 1] = right, left
        gaps[1, 2 * sample], gaps[1, 2 * sample + 1] = up, down
    for axis in range(2):
        median = math.inf  # the lower one, because the samples' ring may be the outermost
        for k in range(2 * _SAMPLES):
            below = 0
            for other in range(2 * _SAMPLES):
                below += gaps[axis, other] <= gaps[axis, k]
            if below >= _SAMPLES:
                median = min(median, gaps[axis, k])
        patch.lattice.angles[axis] = math.sqrt(median)
    patch.lattice.scatter = 0.0
    for k in range(2 * _SAMPLES):
        ratio = math.sqrt(gaps[0, k]) / patch.lattice.angles[0]
        patch.lattice.scatter += (abs(ratio - 1.0) if ratio < 2.0 else 1.0) / (2 * _SAMPLES)
    if patch.lattice.scatter > _IRREGULAR:  # the samples may lie in a clump, so go by the density
        inside, disc = 1.0, (0.7 / patch.distance) ** 2
        for i in range(patch.returns):
            inside += rays[i].x ** 2 + rays[i].y ** 2 < disc
        angles = patch.lattice.angles
        factor = math.sqrt(max(math.pi * disc / inside / (angles[0] * angles[1]), 1.0))
        angles[0], angles[1] = factor * angles[0], factor * angles[1]
