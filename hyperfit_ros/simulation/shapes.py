"""Solids that rays can hit. A scene is a list of them, and z is up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum('...i,...i->...', a, b)


def _inside_unit_ball(starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the interval of t with |start + t step| <= 1, or NaN."""
    a, b, c = _dot(steps, steps), _dot(starts, steps), _dot(starts, starts) - 1
    root = np.sqrt(b * b - a * c)
    return (-b - root) / a, (-b + root) / a


def _inside_slab(start: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the interval of t with |start + t step| <= 1 along one axis."""
    first, second = (-1 - start) / step, (1 - start) / step
    return np.minimum(first, second), np.maximum(first, second)


class Shape:
    """A convex solid: a unit solid that is stretched, turned and moved.

    `label` marks its points in a scan. `reach` is the radius of a ball that encloses it.
    """

    def __init__(
        self, center: ArrayLike, semi_axes: ArrayLike, rotation: ArrayLike | None, label: int
    ) -> None:
        self.center = np.array(center, float)
        self.semi_axes = np.array(semi_axes, float)
        self.rotation = np.eye(3) if rotation is None else np.array(rotation, float)
        self.label = label
        self.reach = float(np.linalg.norm(self.semi_axes))

    def hit(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the range at which each ray enters the solid; infinity for a miss."""
        to_unit = self.rotation / self.semi_axes
        with np.errstate(invalid='ignore', divide='ignore'):
            enter, leave = self._inside((origins - self.center) @ to_unit, directions @ to_unit)
            return np.where((enter > 0) & (enter <= leave), enter, np.inf)

    def may_pass_within(
        self, origins: np.ndarray, directions: np.ndarray, margin: float
    ) -> np.ndarray:
        """Return true for every ray that comes within `margin` of the solid, and a few more."""
        to_unit = self.rotation / (self.semi_axes * (1 + margin / self.semi_axes.min()))
        with np.errstate(invalid='ignore', divide='ignore'):
            enter, leave = self._inside((origins - self.center) @ to_unit, directions @ to_unit)
            return (leave > 0) & (enter <= leave)

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Return the outward unit normals at (..., 3) points of the surface."""
        to_unit = self.rotation / self.semi_axes
        normals = self._outward((points - self.center) @ to_unit) @ to_unit.T
        return normals / np.sqrt(_dot(normals, normals))[..., None]

    def incidence(
        self, origins: np.ndarray, directions: np.ndarray, ranges: np.ndarray
    ) -> np.ndarray:
        """Return the cosine of incidence of rays that `hit` at `ranges`; zero for a miss."""
        with np.errstate(invalid='ignore'):
            normals = self.normals(origins + ranges[..., None] * directions)
            return np.where(np.isfinite(ranges), np.abs(_dot(normals, directions)), 0.0)

    def _inside(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _outward(self, points: np.ndarray) -> np.ndarray:
        """Return normals of any length at points on the unit solid."""
        raise NotImplementedError


class Ellipsoid(Shape):
    """An ellipsoid whose axes are the columns of `rotation`."""

    def __init__(
        self,
        center: ArrayLike,
        semi_axes: ArrayLike,
        rotation: ArrayLike | None = None,
        label: int = 0,
    ) -> None:
        super().__init__(center, semi_axes, rotation, label)
        self.reach = float(self.semi_axes.max())

    def _inside(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _inside_unit_ball(starts, steps)

    def _outward(self, points: np.ndarray) -> np.ndarray:
        return points


class Sphere(Ellipsoid):
    def __init__(self, center: ArrayLike, radius: float, label: int = 0) -> None:
        super().__init__(center, [radius] * 3, None, label)
        self.radius = radius


def frame_along(axis: ArrayLike) -> np.ndarray:
    """Return a rotation whose third column points along `axis`."""
    z = np.array(axis, float) / np.linalg.norm(axis)
    x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(z, x), z])


class Cylinder(Shape):
    """A round bar with flat ends, from `start` to `end`."""

    def __init__(self, start: ArrayLike, end: ArrayLike, radius: float, label: int = 0) -> None:
        half = (np.array(end, float) - np.array(start, float)) / 2
        semi_axes = [radius, radius, float(np.linalg.norm(half))]
        super().__init__(np.array(start) + half, semi_axes, frame_along(half), label)

    def _inside(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        side = _inside_unit_ball(starts[..., :2], steps[..., :2])
        ends = _inside_slab(starts[..., 2], steps[..., 2])
        return np.maximum(side[0], ends[0]), np.minimum(side[1], ends[1])

    def _outward(self, points: np.ndarray) -> np.ndarray:
        on_end = points[..., 2] ** 2 > _dot(points[..., :2], points[..., :2])
        return points * np.where(on_end[..., None], (0, 0, 1), (1, 1, 0))


class Cuboid(Shape):
    """A box with edge lengths `size`."""

    def __init__(
        self, center: ArrayLike, size: ArrayLike, rotation: ArrayLike | None = None, label: int = 0
    ) -> None:
        super().__init__(center, np.array(size) / 2, rotation, label)

    def _inside(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        enter, leave = _inside_slab(starts, steps)
        return enter.max(axis=-1), leave.min(axis=-1)

    def _outward(self, points: np.ndarray) -> np.ndarray:
        return points * np.eye(3)[np.abs(points).argmax(axis=-1)]


class Plane(Shape):
    """An endless plane through `point`, seen from both sides."""

    def __init__(self, point: ArrayLike, normal: ArrayLike, label: int = 0) -> None:
        super().__init__(point, [1, 1, 1], frame_along(normal), label)
        self.reach = np.inf

    def normals(self, points: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.rotation[:, 2], points.shape)

    def _inside(self, starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        crossing = -starts[..., 2] / steps[..., 2]
        return crossing, crossing


@dataclass(frozen=True)
class Moving:
    """Shapes that move as one body. They are given in the body's own frame.

    `position` and `rotation` map an absolute time to the body's place (3,) and attitude (3, 3).
    """

    shapes: Sequence[Shape]
    position: Callable[[float], ArrayLike]
    rotation: Callable[[float], ArrayLike] | None = None

    def pose(self, time: float) -> np.ndarray:
        return rigid(self.position(time), self.rotation(time) if self.rotation else None)


Scene = Sequence[Shape | Moving]


def rigid(translation: ArrayLike = (0, 0, 0), rotation: ArrayLike | None = None) -> np.ndarray:
    """Return the 4x4 matrix of a pose."""
    pose = np.eye(4)
    pose[:3, 3] = translation
    if rotation is not None:
        pose[:3, :3] = rotation
    return pose


def turned(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """Return the rotation by `roll` about x, then `pitch` about y, then `yaw` about z."""
    (cy, cp, cr), (sy, sp, sr) = np.cos([yaw, pitch, roll]), np.sin([yaw, pitch, roll])
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    return about_z @ about_y @ about_x


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """Return a rotation drawn evenly from all rotations."""
    yaw, roll = rng.uniform(-np.pi, np.pi, 2)
    return turned(yaw, np.arcsin(rng.uniform(-1, 1)), roll)
