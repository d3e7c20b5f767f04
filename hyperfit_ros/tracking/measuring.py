"""Measure one track where it is predicted: crop its rays, and fit and score them."""

from __future__ import annotations

import math

from hyperfit_ros.algebra import Vector, added, dot, read, scaled, turned, turned_back, write
from hyperfit_ros.fitting.beam.measure import REACH, measure, turn_measurement
from hyperfit_ros.fitting.beam.search import CENTRED, NEAR
from hyperfit_ros.jit import Array, Record, subkernel
from hyperfit_ros.sensors.crop import crop
from hyperfit_ros.sensors.memory import copy
from hyperfit_ros.sensors.poses import from_sensor, interpolate, to_sensor
from hyperfit_ros.tracking import table

_TOLERANCE, _MOST_PASSES = 2.5, 10
"""Spread over all the parameters, a step this short adds little to the error, and saves a pass."""
_MOST_SPREAD, _MOST_ERROR = 0.2, 0.5
"""Radii. A fit that starts more blurred than the first takes the target for clutter, and a
prediction that is off by more than the second is left to a search."""
_JOIN_ERROR = 0.04
"""Radii by which the velocity's error may misalign the sides of the seam, if they are joined."""
_LATTICE_SCANS, _LATTICE_COSINE = 10, 0.999
"""The rays' spacing is measured anew after so many scans, or 2.5 degrees farther on."""
_CORE, _DEPTH = 0.7, 1.5
"""Rays this many radii from the centre must end within that many, whatever their width."""


@subkernel
def measure_track(
    scan: Record,
    lidar: Record,
    unknown: Array,
    poses: Array,
    track: Record,
    view: Record,
    result: Record,
    work: Record,
    hits: Array,
    rays: Array,
    points: Array,
) -> None:
    """Fill in the result's code and time, and its measurement in the tracking frame."""
    gate, patch, measurement = work.gate, work.fitting.patch, result.measurement
    shape, result.points = measurement.outcome.shape, 0
    _place_gate(scan, poses, track, view, work)
    for attempt in range(2):  # again if the fit lies so far off that it lacks some of its rays
        crop(scan, gate, view.window, hits, patch, rays)
        interpolate(poses, gate.offset, work.pose)
        if attempt == 0:
            result.code = _look_at_core(patch, rays, track.shape, result)
            if result.code != table.MEASURED:
                return
            _guess(track, view, work, measurement)
        write(shape.center, read(gate.center))
        copy(view.noise, measurement.noise)
        copy(view.blur, measurement.blur)
        remembered = _recall_lattice(view, patch)
        measure(scan, lidar, unknown, work.fitting, rays, measurement)
        if not remembered:
            copy(patch.lattice, view.lattice)
        moved = added(read(shape.center), read(gate.center), -1.0)
        miss = math.sqrt(dot(moved, moved))
        view.surprise = view.surprise if attempt else 0.5 * (view.surprise + miss)
        if (
            not miss + (REACH - CENTRED) * shape.axes[2] > gate.reach
            or measurement.outcome.inliers < 3.0
        ):
            break
        write(gate.center, read(shape.center))
    result.time, result.first_point = scan.stamp + gate.offset, work.points
    _keep_points(scan, patch, rays, shape, work, points)
    result.points = work.points - result.first_point
    write(shape.center, from_sensor(work.pose, scan.origin, read(shape.center)))
    turn_measurement(measurement, work.pose.rotation)


@subkernel
def _recall_lattice(view: Record, patch: Record) -> bool:
    """Give the patch the lattice of a recent scan, if the target has not moved far across it."""
    aim = read(patch.frame[:, 2])
    known = (
        view.sees
        and view.lattice_age < _LATTICE_SCANS
        and dot(aim, read(view.aim)) > _LATTICE_COSINE
    )
    if known:
        copy(view.lattice, patch.lattice)
    else:
        write(view.aim, aim)
    view.lattice_age = view.lattice_age + 1 if known else 0
    return known


@subkernel
def _predicted(prediction: Record, time: float) -> Vector:
    dt = time - prediction.time
    velocity = added(read(prediction.velocity), read(prediction.acceleration), 0.5 * dt)
    return added(read(prediction.center), velocity, dt)


@subkernel
def _place_gate(scan: Record, poses: Array, track: Record, view: Record, work: Record) -> None:
    """Find the target's path as the sensor sees it, s(t) = T(t)⁻¹ c(t), as a line."""
    gate, prediction, span = work.gate, track.prediction, scan.last - scan.first
    gate.offset = view.phase if view.noise.precision > 0.0 else scan.first + 0.5 * span
    gate.offset = prediction.time - scan.stamp if track.detected else gate.offset
    gate.offset = min(max(gate.offset, scan.first), scan.last)
    write(gate.velocity, (0.0, 0.0, 0.0))
    for offset, share in ((scan.first, -1.0), (scan.last, 1.0), (gate.offset, 0.0)):
        interpolate(poses, offset, work.pose)
        place = to_sensor(work.pose, scan.origin, _predicted(prediction, scan.stamp + offset))
        write(gate.velocity, added(read(gate.velocity), place, share / span if span > 0.0 else 0.0))
        write(gate.center, place)
    gate.radius = track.shape.axes[2]
    gate.reach = max(view.reach, REACH) * gate.radius + min(
        prediction.error, _MOST_ERROR * gate.radius
    )
    gate.may_join = prediction.velocity_error * span < _JOIN_ERROR * gate.radius


@subkernel
def _look_at_core(patch: Record, rays: Array, shape: Record, result: Record) -> int:
    """Count where the rays at the predicted core end, and tell whether a fit is worth trying."""
    result.before = result.within = result.beyond = near = 0
    core = (_CORE * shape.axes[0] / patch.scale / patch.distance) ** 2
    for i in range(patch.returns):
        ray, depth = rays[i], rays[i].range - patch.distance
        near += abs(depth) <= _DEPTH
        if ray.x * ray.x + ray.y * ray.y < core:
            result.before += depth < -_DEPTH
            result.within += abs(depth) <= _DEPTH
            result.beyond += depth > _DEPTH
    if near:
        return table.MEASURED
    if patch.returns == 0:
        return table.NO_POINTS
    return table.HIDDEN if result.before > result.beyond else table.GONE


@subkernel
def _guess(track: Record, view: Record, work: Record, measurement: Record) -> None:
    """The prediction only starts the fit, so the result is this scan's own."""
    shape = measurement.outcome.shape
    copy(track.shape, shape)
    for j in range(3):
        write(shape.rotation[:, j], turned_back(work.pose.rotation, read(shape.rotation[:, j])))
    measurement.spread = min(track.prediction.error / shape.axes[0], _MOST_SPREAD)
    measurement.tolerance, measurement.most_passes, measurement.robust = (
        _TOLERANCE,
        _MOST_PASSES,
        True,
    )
    measurement.frees_size = measurement.refines = True
    measurement.outcome.size_trust, measurement.wide_gain = view.size_trust, view.wide_gain
    measurement.trusted = view.sees and track.confidence >= table.MOST_CONFIDENCE
    measurement.usual_noise = math.exp(view.noise.mean) if view.noise.precision > 0.0 else 0.0


@subkernel
def _keep_points(
    scan: Record, patch: Record, rays: Array, shape: Record, work: Record, points: Array
) -> None:
    for i in range(min(patch.returns, len(points) - work.points)):
        ray = rays[i]
        if abs(ray.depth) < 2.0 * NEAR:
            point = turned(patch.frame, scaled((ray.x, ray.y, ray.z), ray.range * patch.scale))
            offset = added(point, read(shape.center), -1.0)
            if dot(offset, offset) < (NEAR * shape.axes[2]) ** 2 or ray.weight > 0.01:
                write(points[work.points], from_sensor(work.pose, scan.origin, point))
                points[work.points, 3] = ray.weight
                work.points += 1
