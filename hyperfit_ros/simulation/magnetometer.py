"""A magnetometer with hard and soft iron, and the ways in which people turn one.

A motion is an (n, 3) array of unit vectors: the direction of the field in the sensor's frame.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike


def _typical_offset() -> np.ndarray:
    return np.array([12e-6, -7e-6, 30e-6])


def _typical_matrix() -> np.ndarray:
    matrix = np.array([[1.10, 0.05, -0.04], [0.05, 0.92, 0.06], [-0.04, 0.06, 1.00]])
    return matrix / np.cbrt(np.linalg.det(matrix))


@dataclass(frozen=True)
class Magnetometer:
    """A sensor whose true calibration is `matrix @ (raw - offset)`. The defaults are in tesla."""

    offset: np.ndarray = field(default_factory=_typical_offset)
    matrix: np.ndarray = field(default_factory=_typical_matrix)
    field_strength: float = 50e-6
    noise: float = 0.01
    """Standard deviation per axis, as a share of the field."""

    @classmethod
    def random(
        cls, rng: np.random.Generator, axis_ratio: float = 1.25, noise: float = 0.01
    ) -> Magnetometer:
        """Draw an offset about as large as the field, and soft iron along random axes."""
        axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        gains = axis_ratio ** np.array([0.0, rng.uniform(), 1.0])
        matrix = (axes * gains / np.cbrt(gains.prod())) @ axes.T
        return cls(rng.normal(scale=30e-6, size=3), matrix, noise=noise)

    def read(self, directions: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Return the raw readings for field directions of shape (n, 3) or (3,)."""
        clean = np.asarray(directions) @ np.linalg.inv(self.matrix)
        return self.offset + self.field_strength * (clean + rng.normal(0, self.noise, clean.shape))

    def direction_error(self, offset: np.ndarray, matrix: np.ndarray) -> float:
        """Return a calibration's RMS error of direction over all attitudes, in degrees."""
        truth = scatter(2000, np.random.default_rng(0))
        raw = self.offset + self.field_strength * truth @ np.linalg.inv(self.matrix)
        corrected = (raw - offset) @ matrix.T
        sines = np.linalg.norm(np.cross(corrected, truth), axis=1)
        angles = np.arctan2(sines, np.sum(corrected * truth, axis=1))
        return float(np.degrees(np.sqrt(np.mean(angles**2))))


def _on_sphere(height: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    across = np.sqrt(1 - height**2)
    return np.stack([across * np.cos(azimuth), across * np.sin(azimuth), height], axis=-1)


def tumble_at(seconds: ArrayLike) -> np.ndarray:
    """Return the direction at any time of an endless tumble that covers the sphere in 8 s."""
    seconds = np.asarray(seconds, dtype=float)
    return _on_sphere(np.sin(0.83 * seconds), 4.3 * seconds)


def scatter(count: int, rng: np.random.Generator, z: tuple[float, float] = (-1, 1)) -> np.ndarray:
    """Draw independent directions, evenly over the zone between two heights `z`."""
    return _on_sphere(rng.uniform(*z, count), rng.uniform(0, 2 * np.pi, count))


def _sway(count: int, rng: np.random.Generator, cycles: float) -> np.ndarray:
    """Draw a smooth signal of unit variance with about so many cycles."""
    rates = cycles * rng.uniform(0.3, 1.7, 8)
    phases = np.outer(np.linspace(0, 1, count), rates) + rng.uniform(size=8)
    return np.sin(2 * np.pi * phases).sum(axis=1) / 2


def tumble(
    count: int, rng: np.random.Generator, z: tuple[float, float] = (-1, 1), turns: float = 20
) -> np.ndarray:
    """Draw the continuous, uneven path of a hand that turns the sensor within a zone."""
    progress = np.linspace(0, turns, count)
    nod = 2 * np.pi * (progress / 3.7 + rng.uniform()) + 0.5 * _sway(count, rng, turns / 5)
    height = z[0] + (z[1] - z[0]) * (1 + np.sin(nod)) / 2
    return _on_sphere(height, 2 * np.pi * progress + _sway(count, rng, turns / 3))


def drive(
    count: int,
    rng: np.random.Generator,
    dip: float = 60.0,
    tilt: float = 0.0,
    wobble: float = 0.0,
    turns: float = 3,
) -> np.ndarray:
    """Draw the ring of a vehicle that only yaws.

    In degrees: the field's `dip`, the sensor's fixed `tilt` about x, and the RMS `wobble`.
    """
    elevation = np.radians(wobble * _sway(count, rng, 15 * turns) - dip)
    level = _on_sphere(np.sin(elevation), np.linspace(0, 2 * np.pi * turns, count))
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    return level @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])


def spoil(
    samples: np.ndarray,
    sensor: Magnetometer,
    rng: np.random.Generator,
    *,
    parked: int = 0,
    wild: int = 0,
    disturbed: float = 0.0,
    bursts: int = 3,
    strength: float = 0.3,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the faults of real logs. Return the log, and a mask of the `samples` left clean.

    A share `disturbed` of the samples gets an extra field, `strength` times the Earth's, in
    `bursts` stretches. `wild` rows are replaced by garbage, and `parked` rows are put in front.
    """
    log, clean = samples.copy(), np.ones(len(samples), bool)
    slot = len(samples) // bursts
    length = round(disturbed * slot)
    for burst, push in enumerate(scatter(bursts, rng)):
        start = burst * slot + rng.integers(slot - length + 1)
        log[start : start + length] += strength * sensor.field_strength * push
        clean[start : start + length] = False
    rows = rng.choice(len(samples), wild, replace=False)
    log[rows] = rng.normal(0, 20 * sensor.field_strength, (wild, 3))
    clean[rows] = False
    first = sensor.matrix @ (samples[0] - sensor.offset)
    rest = sensor.read(np.tile(first / np.linalg.norm(first), (parked, 1)), rng)
    return np.vstack([rest, log]), clean
