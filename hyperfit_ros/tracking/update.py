"""One cloud's update of all tracks, in one kernel call: predict, crop, fit, score and correct."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import Vector, added, dot, read, write
from hyperfit_ros.jit import Array, Record, kernel, subkernel
from hyperfit_ros.sensors.scan import measure_sweep
from hyperfit_ros.tracking import table
from hyperfit_ros.tracking.history import correct, newest, predict
from hyperfit_ros.tracking.measuring import measure_track
from hyperfit_ros.tracking.motion import (
    ACCELERATION,
    REPORT,
    SIZE,
    STATES,
    VARIANCE_FLOOR,
    VELOCITY,
    state_of,
)
from hyperfit_ros.tracking.samples import note_sample

ABSURD_TIMES = -1

SETTLED = 3
"""Measurements after which a track's velocity is known."""
_COAST_TIME, _UNSETTLED_COAST_TIME = 2.0, 0.55
"""Seconds for which a track outlives its last measurement: as long as a person takes to
walk past."""
_LONGEST_GAP = 5.5
"""Seconds between clouds over which a track goes on, if the later one shows the target."""
_ROUTINE_STEP = 0.25
"""Seconds up to which an unbroken track is simply extrapolated from its last estimate."""
USUAL_SCORE, _LEAST_SCORE = 4.0, 1.0
"""A track's confidence grows by each score's excess over the first. A fit needs the second."""
_USUAL_PER_POINT = 0.1
"""A target with few points cannot earn more than about this for each."""
_OVERLAP = 0.7
"""Solid targets' centres are farther apart than this share of the sum of their radii."""
_MEMORY = 0.9
"""The share of what earlier scans said of the noise, or of a given size, that survives
each scan."""
_TRUST_PER_SCAN = 0.25
"""The log odds for a given size that each remembered scan adds, while they show no shift."""
_MOST_PRECISION = (400.0, 25.0)
"""Noise changes with range and surface, so no past fixes it closer than 5%, nor the blur
than 20%."""


@kernel
def update(
    scan: Record,
    poses: Array,
    tracks: Array,
    histories: Array,
    views: Array,
    results: Array,
    sensor: Record,
    unknown: Array,
    samples: Array,
    work: Record,
    hits: Array,
    rays: Array,
    points: Array,
    only: int,
) -> tuple[int, int, bool]:
    """Fill in each track's result, or that of the `only` one.

    `points` takes the fits' points, with their weights as a fourth column. Returns how many tracks
    gave no fit, how many rows of `points` are in use, and whether the sensor has samples to learn.
    """
    if only < 0:
        if not measure_sweep(scan):
            return ABSURD_TIMES, 0, False
        work.points = 0
        for k in range(len(tracks)):
            results[k].code, results[k].alive, results[k].vanished = table.IDLE, False, False
    missed = 0
    for k in range(len(tracks)):
        track, history, view, result = tracks[k], histories[k], views[k], results[k]
        if (only < 0 or k == only) and _predict(scan, track, history, view, work):
            measure_track(
                scan, sensor.lidar, unknown, poses, track, view, result, work, hits, rays, points
            )
            _judge(track, history, results, k)
            if result.code == table.MEASURED:
                _accept(scan, track, history, view, result, work)
                if _excess(result.measurement.outcome, result.measurement.outcome.score) > 0.0:
                    note_sample(sensor, samples, view, work.fitting)
            else:
                _coast(scan, track, history, view, result, work)
        missed += not (result.code == table.MEASURED and result.alive)
    return missed, work.points, sensor.samples >= sensor.batch or sensor.strangers


@subkernel
def _middle(scan: Record) -> float:
    return scan.stamp + 0.5 * (scan.first + scan.last)


@subkernel
def _predict(scan: Record, track: Record, history: Array, view: Record, work: Record) -> bool:
    """Fill in the track's prediction. Tell whether there is a track to predict."""
    prediction, gap = track.prediction, _middle(scan) - track.last_seen
    if track.detected:
        return True
    if track.steps == 0 or gap > _LONGEST_GAP:
        return False
    routine = track.measurements >= SETTLED and view.sees and abs(gap) < _ROUTINE_STEP
    if not routine:
        predict(track, history, _expected_time(scan, view), work)
    step = newest(track, history) if routine else work.step
    for j in range(3):
        prediction.center[j] = step.means[REPORT, j]
        prediction.velocity[j] = step.means[REPORT, VELOCITY + j]
        prediction.acceleration[j] = step.means[REPORT, ACCELERATION + j]
    prediction.time, prediction.velocity_error = step.observation.time, step.velocity_error
    prediction.error = view.surprise if routine else step.center_error
    return True


@subkernel
def _expected_time(scan: Record, view: Record) -> float:
    return scan.stamp + view.phase if view.noise.precision > 0.0 else _middle(scan)


@subkernel
def _judge(track: Record, history: Array, results: Array, k: int) -> None:
    """Let the score, and where the fit lies, decide whether it is the target's measurement."""
    result = results[k]
    outcome, shape = result.measurement.outcome, result.measurement.outcome.shape
    score = outcome.score if result.code == table.MEASURED else -math.inf
    if score > -math.inf and track.steps and track.measurements >= SETTLED:
        step = newest(track, history)  # an estimated size must be the track's too
        for s in range(step.states - SIZE):
            known = step.means[REPORT, SIZE + s]
            variance = (
                outcome.covariance[3 + s, 3 + s] + step.covariances[REPORT, SIZE + s, SIZE + s]
            )
            score -= 0.5 * (shape.axes[s] - known) ** 2 / (variance + (0.03 * known) ** 2)
    if score > -math.inf:
        gain = _excess(outcome, score)
        hidden = result.before > result.within + result.beyond  # the fit may be to what hides it
        least = min(track.confidence, 0.0) if hidden else table.LEAST_CONFIDENCE
        track.confidence = min(max(track.confidence + gain, least), table.MOST_CONFIDENCE)
    else:  # whatever shows next has to earn its place
        track.confidence = min(track.confidence, 0.0)
    if result.code != table.MEASURED:
        return
    if not (score > _LEAST_SCORE and track.confidence > 0.0):
        result.code = table.DOUBTFUL if score > _LEAST_SCORE else table.UNLIKE
    elif not _in_roi(track, read(shape.center)):
        result.code = table.OUTSIDE
    for other in range(len(results) if result.code == table.MEASURED else 0):
        rival = results[other].measurement.outcome.shape
        if other != k and results[other].code == table.MEASURED:
            gap = added(read(shape.center), read(rival.center), -1.0)
            if dot(gap, gap) < (_OVERLAP * (shape.axes[0] + rival.axes[0])) ** 2:
                result.code, result.rival = table.TAKEN, other


@subkernel
def _excess(outcome: Record, score: float) -> float:
    return score - min(USUAL_SCORE, _USUAL_PER_POINT * outcome.inliers)


@subkernel
def _in_roi(track: Record, place: Vector) -> bool:
    inside = True
    for j in range(3):
        inside &= track.roi[0, j] <= place[j] <= track.roi[1, j]
    return inside


@subkernel
def _accept(
    scan: Record, track: Record, history: Array, view: Record, result: Record, work: Record
) -> None:
    measurement, seen = result.measurement, work.observation
    outcome, shape = measurement.outcome, measurement.outcome.shape
    known = shape.least[0] >= shape.greatest[0]
    seen.time, seen.count = result.time, 3 if known else 4 if shape.is_sphere else 6
    for i in range(seen.count):
        seen.values[i] = shape.center[i] if i < 3 else shape.axes[i - 3]
        for j in range(seen.count):
            seen.noise[i, j] = outcome.covariance[i, j]
    track.measurements = track.measurements + 1 if track.steps else 1
    track.last_seen = max(track.last_seen, result.time) if track.steps else result.time
    step = correct(track, history, work)
    for j in range(3):
        write(track.shape.rotation[j], read(shape.rotation[j]))
        size = step.means[REPORT, SIZE + (0 if shape.is_sphere else j)]
        track.shape.axes[j] = track.shape.least[j] if known else size
    # The filter takes all errors as independent, so what it has averaged away of the shared ones
    # goes back into each report.
    filtered = step.center_error**2 / (seen.noise[0, 0] + seen.noise[1, 1] + seen.noise[2, 2])
    for i in range(len(track.shared)):
        for j in range(len(track.shared)):
            measured = i < seen.count and j < seen.count
            track.shared[i, j] = measured * max(1.0 - filtered, 0.0) * measurement.shared[i, j]
    _report(track, step, result)
    view.sees, view.phase, view.last_seen = True, result.time - scan.stamp, result.time
    view.noise.mean, view.blur.mean = measurement.noise.mean, measurement.blur.mean
    view.noise.precision = min(_MEMORY * measurement.noise.precision, _MOST_PRECISION[0])
    view.blur.precision = min(_MEMORY * measurement.blur.precision, _MOST_PRECISION[1])
    view.reach = measurement.reach
    view.wide_gain += work.fitting.fit.wide_gain
    if known:
        _allow_for_wrong_size(view, outcome, result)


@subkernel
def _allow_for_wrong_size(view: Record, outcome: Record, result: Record) -> None:
    """Widen the covariances by any shift that a given size causes scan after scan."""
    view.size_count = _MEMORY * view.size_count + 1.0
    change = added(read(outcome.size_shift), read(view.size_shift), -1.0)
    shift = added(read(view.size_shift), change, 1.0 / view.size_count)
    write(view.size_shift, shift)
    view.size_scatter += (dot(change, change) - view.size_scatter) / view.size_count
    by_chance = 4.0 * view.size_scatter * max(1.0 / view.size_count, VARIANCE_FLOOR)
    share = max(1.0 - by_chance / (dot(shift, shift) + 1e-300), 0.0)
    view.size_trust = _TRUST_PER_SCAN * view.size_count * (share == 0.0)
    for j in range(3):
        for k in range(3):
            result.covariance[j, k] += share * shift[j] * shift[k]
            outcome.covariance[j, k] += share * (1.0 - outcome.size_is_wrong) * shift[j] * shift[k]


@subkernel
def _coast(
    scan: Record, track: Record, history: Array, view: Record, result: Record, work: Record
) -> None:
    patience = _COAST_TIME if track.measurements >= SETTLED else _UNSETTLED_COAST_TIME
    result.vanished = view.sees and 4 * (result.before + result.within) <= result.beyond
    track.detected = view.sees = result.alive = False
    if track.steps:
        predict(track, history, _expected_time(scan, view), work)
        _report(track, work.step, result)
        result.alive &= _middle(scan) - track.last_seen <= patience


@subkernel
def _report(track: Record, step: Record, result: Record) -> None:
    for j in range(STATES):
        result.mean[j] = step.means[REPORT, j] if j < SIZE else track.shape.axes[j - SIZE]
        for k in range(STATES):
            result.covariance[j, k] = step.covariances[REPORT, j, k] if j < step.states else 0.0
    for i in range(len(track.shared)):
        for j in range(len(track.shared)):
            result.covariance[state_of(i), state_of(j)] += track.shared[i, j]
    for j in range(3):
        write(result.rotation[j], read(track.shape.rotation[j]))
    result.time, result.last_seen = step.observation.time, track.last_seen
    result.is_sphere = track.shape.is_sphere
    track.detected, result.alive = False, _in_roi(track, read(result.mean))
