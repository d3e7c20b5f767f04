"""The ways in which a real LIDAR differs from an ideal one, and three named mixes of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

EchoMode = Literal['first', 'strongest', 'dual']

_SIZES = (
    'beam_divergence',
    'ring_range_rms',
    'ring_azimuth_rms',
    'ring_elevation_rms',
    'range_step',
)


class RingOffsets(NamedTuple):
    """The true errors of a sensor's rings. Each is (rings,), and ring 0 is the lowest."""

    range: np.ndarray
    """Reported range minus true range, in metres."""
    azimuth: np.ndarray
    """True azimuth minus reported azimuth, in radians, positive to the left."""
    elevation: np.ndarray
    """True elevation minus reported elevation, in radians, positive upwards."""


@dataclass(frozen=True)
class Faults:
    """A sensor's systematic errors, in metres and radians. Each is off by default.

    They come on top of the random errors that `Lidar` describes: noise and mixed returns.
    """

    beam_divergence: float = 0.0
    """Full angle of a Gaussian beam, out to where its intensity has fallen to 1/e²."""
    echo: EchoMode = 'strongest'
    """What a beam that meets several surfaces reports: the nearest, the brightest, or two.

    A 'dual' scan has two adjacent columns for each firing: the strongest echo, then the second
    strongest. A beam with one echo, as most are, reports the very same point twice.
    """
    ring_range_rms: float = 0.0
    """RMS over the rings of their range offsets. The next two are the same for their angles."""
    ring_azimuth_rms: float = 0.0
    ring_elevation_rms: float = 0.0
    seed: int = 0
    """Chooses the ring offsets. Two units of one model differ in their seeds."""
    min_incidence_cosine: float = 0.0
    """An echo is lost if the cosine between its ray and the surface's normal is below this."""
    incidence_bias: float = 0.0
    """A range is too long by this times (1 - cosine of incidence)."""
    range_step: float = 0.0
    """Reported ranges are rounded to multiples of this."""

    def __post_init__(self) -> None:
        if self.echo not in get_args(EchoMode):
            raise ValueError(f'expected an echo in {get_args(EchoMode)}, got {self.echo!r}')
        for name in _SIZES:
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f'expected a finite {name} >= 0, got {getattr(self, name)}')
        if not 0 <= self.min_incidence_cosine <= 1:
            raise ValueError(
                f'expected a min_incidence_cosine from 0 to 1, got {self.min_incidence_cosine}'
            )
        if not math.isfinite(self.incidence_bias):
            raise ValueError(f'expected a finite incidence_bias, got {self.incidence_bias}')

    def ring_offsets(self, rings: int) -> RingOffsets:
        """Return Gaussian offsets, fixed by the seed and scaled to exactly the stated RMS."""
        draws = np.random.default_rng(self.seed).standard_normal((3, rings))
        draws /= np.sqrt(np.mean(draws**2, axis=1, keepdims=True))
        return RingOffsets(
            self.ring_range_rms * draws[0],
            self.ring_azimuth_rms * draws[1],
            self.ring_elevation_rms * draws[2],
        )

    def echo_range(self, ranges: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Return the ranges of echoes as their incidence biases them; infinity for lost ones."""
        biased = ranges + self.incidence_bias * (1 - cosines)
        return np.where(cosines < self.min_incidence_cosine, np.inf, biased)

    def quantised(self, ranges: np.ndarray) -> np.ndarray:
        return self.range_step * np.rint(ranges / self.range_step) if self.range_step else ranges


FAULTY = Faults(
    beam_divergence=0.003,
    ring_range_rms=0.008,
    ring_azimuth_rms=math.radians(0.05),
    ring_elevation_rms=math.radians(0.05),
    min_incidence_cosine=0.2,
)
"""An ordinary spinning LIDAR, whose ring offsets are about those of real 16-ring scans."""

WIDE_BEAM = Faults(
    beam_divergence=0.006,
    echo='first',
    ring_range_rms=0.004,
    ring_azimuth_rms=math.radians(0.02),
    ring_elevation_rms=math.radians(0.02),
    seed=1,
    incidence_bias=0.015,
    range_step=0.004,
)
"""Well-calibrated rings, but a beam that makes things look larger and bends their rims away."""

DUAL_RETURN = Faults(
    beam_divergence=0.004,
    echo='dual',
    ring_range_rms=0.005,
    ring_azimuth_rms=math.radians(0.1),
    ring_elevation_rms=math.radians(0.1),
    seed=2,
    min_incidence_cosine=0.1,
    range_step=0.002,
)
"""Most points come twice, and the rings are aimed twice as badly as those of `FAULTY`."""
