"""What each measurement says of its sensor, noted down for the learner to take in now and then."""

from __future__ import annotations

from hyperfit_ros.algebra import added, dot, read, scaled, write
from hyperfit_ros.fitting.beam.ring_offsets import FEW_STRANGERS
from hyperfit_ros.fitting.beam.state import BEAM_PRIOR, MOST_PARAMETERS
from hyperfit_ros.jit import Array, Record, record, subkernel
from hyperfit_ros.sensors.lidar import LIDAR
from hyperfit_ros.sensors.memory import copy
from hyperfit_ros.sensors.rings import MOST_RINGS
from hyperfit_ros.tracking.motion import VARIANCE_FLOOR

SAMPLE = record(
    weight=float,
    parameters=int,
    beam=BEAM_PRIOR,
    first=int,
    count=int,
    units=(float, 3),
    usual=(float, 2),
    jitter=(float, 2),
    evidence=(float, (2, 3)),
    unreduced=(float, (MOST_PARAMETERS + 1, MOST_PARAMETERS)),
    rings=(float, (MOST_RINGS, 3 + MOST_PARAMETERS + 1, 3)),  # H, then Bᵀ, then g
)
"""The fields are those of a fit and of its ring offsets, in `fitting/beam/state.py`."""

SENSOR = record(
    samples=int,  # noted so far
    batch=int,  # how many the learner wants at a time
    stride=int,  # it takes one measurement of so many
    waited=int,
    strangers=bool,  # whether the target was met by rays of no known ring
    lidar=LIDAR,
)

_NEW_PLACE = 0.1
"""Radii that a target must move for other rays to meet other spots of it."""
_LEAST_WEIGHT = 0.02
_STRAY = 5.0
"""Deviations from which a ring's gradient is more than its information can account for."""
_SURPRISE = 3.0
"""Offsets of this many times their usual size suggest another sensor, so they are all noted."""


@subkernel
def note_sample(sensor: Record, samples: Array, view: Record, work: Record) -> None:
    """Note the fit that the workspace holds.

    Errors recur while the same rays meet the same spots, so repeated views count less and less.
    """
    fit, patch, offsets = work.fit, work.patch, work.fit.offsets
    place = scaled(read(patch.frame[:, 2]), patch.distance * patch.scale)
    moved = added(place, read(view.sampled_at), -1.0)
    surprised = offsets.jitter[1] > (_SURPRISE * offsets.usual[1]) ** 2
    surprised |= offsets.jitter[0] > (_SURPRISE * offsets.usual[0]) ** 2
    view.repeats += 1
    if surprised or dot(moved, moved) > (_NEW_PLACE * patch.scale) ** 2:
        view.repeats = 0
        write(view.sampled_at, place)
    weight = 1.0 / (1.0 + VARIANCE_FLOOR * view.repeats) ** 2
    sensor.waited += 1
    due = surprised or sensor.waited >= sensor.stride
    usable = fit.refined and offsets.strangers < FEW_STRANGERS
    sensor.strangers |= fit.refined and not usable
    if not (due and usable and weight > _LEAST_WEIGHT and sensor.samples < len(samples)):
        return
    if _has_stray_ring(offsets, fit.equations.count):
        return
    sample, n = samples[sensor.samples], fit.equations.count
    sensor.samples, sensor.waited = sensor.samples + 1, 0
    sample.weight, sample.parameters = weight, n
    sample.first, sample.count = offsets.first, offsets.count
    copy(fit.beam, sample.beam)
    write(sample.units, read(offsets.units))
    for kind in range(2):
        sample.usual[kind], sample.jitter[kind] = offsets.usual[kind], offsets.jitter[kind]
        write(sample.evidence[kind], read(offsets.evidence[kind]))
    for j in range(n + 1):
        for k in range(min(j + 1, n)):
            sample.unreduced[j, k] = offsets.unreduced[j, k]
    for g in range(offsets.count):
        for j in range(3 + n + 1):
            write(sample.rings[g, j], read(offsets.own[g, j] if j < 3 else offsets.sums[g, j - 3]))


@subkernel
def _has_stray_ring(offsets: Record, n: int) -> bool:
    """A ray that is half an outlier pulls without informing. A model would follow it for ever."""
    stray = False
    for g in range(offsets.count):
        for a in range(3):
            variance = offsets.own[g, a, a]
            for b in range(3):
                variance += offsets.own[g, a, b] ** 2 * offsets.variances[g, b]
            stray |= not offsets.sums[g, n, a] ** 2 <= _STRAY**2 * variance + 1e-6
    return stray
