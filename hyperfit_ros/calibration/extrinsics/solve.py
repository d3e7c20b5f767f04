"""From each sensor's sightings of the ball to their poses and clock offsets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hyperfit_ros.calibration.extrinsics import summary
from hyperfit_ros.calibration.extrinsics.changes import find_change
from hyperfit_ros.calibration.extrinsics.guidance import guide
from hyperfit_ros.calibration.extrinsics.notes import warnings_about
from hyperfit_ros.calibration.extrinsics.result import Extrinsics
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solution import Solution, adjust_rig
from hyperfit_ros.errors import FitError

_FRAME_TIME = 0.1  # s that the solver takes counted frames to be apart
_MOST_CHANGES = 4


def calibrate_extrinsics(
    sightings: Mapping[str, Sightings], radius: float | None = None
) -> Extrinsics:
    """Find each sensor's pose and clock offset against the first one.

    `radius` is the nominal one. With a LIDAR it is only compared with the measured radius; without
    one it sets the scale. A sensor that cannot be placed is listed in `unplaced`. Raises FitError,
    which says how to move, if none can be.
    """
    if len(sightings) < 2:
        raise ValueError(f'expected sightings from two or more sensors, got {len(sightings)}')
    periods = [each.period for each in sightings.values() if each.counted and len(each) > 1]
    second = float(np.median(periods)) / _FRAME_TIME if periods else 1.0
    seen = {name: each.retimed(1 / second) if periods else each for name, each in sightings.items()}
    changes: list[tuple[str, str]] = []
    try:
        solution = _adjust_since_changes(seen, radius, second, changes)
        result = _summarise(solution, seen, radius, second)
    except FitError as refusal:
        notes = [f'the clock of {n} {s.clock_note}' for n, s in seen.items() if s.clock_note]
        story = [*notes, *(note for _, note in changes), str(refusal)]
        raise FitError('. Since then, '.join(story)) from None
    unplaced = {
        name: '. Since then, '.join([*(note for of, note in changes if of == name), reason])
        for name, reason in result.unplaced.items()
    }
    notes = [f'{note}. The result holds for the time after that.' for _, note in changes]
    return replace(result, unplaced=unplaced, warnings=(*notes, *result.warnings))


def _adjust_since_changes(
    seen: dict[str, Sightings], radius: float | None, second: float, changes: list[tuple[str, str]]
) -> Solution:
    """Adjust the rig as it was at the end. Each change cuts `seen`, and is added to `changes`."""
    starts = {name: each.stamps[0] for name, each in seen.items()}
    for _ in range(_MOST_CHANGES):
        solution = adjust_rig(seen, radius)
        change = find_change(seen, radius, solution, second)
        if change is None:
            return solution
        name, others = change.sensor, [each for each in solution.names if each != change.sensor]
        when = f'{change.time - starts[name]:.1f} s into the run'
        if seen[name].counted:
            when = f'at frame {second * change.time:.0f}'
        against = others[0] if len(others) == 1 else 'the other sensors'
        changes.append((name, f'{name} changed against {against} {when}: it {change.what}'))
        seen[name] = change.after
    raise FitError('the rig has changed too often: fasten the sensors, and record again')


def _summarise(
    solution: Solution, seen: Mapping[str, Sightings], radius: float | None, second: float
) -> Extrinsics:
    reference, *others = solution.names
    frames = _frames({name: seen[name] for name in solution.names})
    poses, reasons = {}, dict(solution.unplaced)
    for name in others:
        try:
            poses[name] = summary.pose_of(solution, name, frames, second)
        except FitError as refusal:
            reasons[name] = str(refusal)
    unplaced = {name: reasons[name] for name in seen if name in reasons}
    if not poses:
        raise FitError('; '.join(dict.fromkeys(unplaced.values())))
    placed = [reference, *poses]
    result = Extrinsics(
        reference,
        poses,
        checks={name: summary.check_of(solution, name, seen[name], second) for name in placed},
        radius=solution.ball.radius,
        nominal_radius=radius,
        unplaced=unplaced,
        guidance=guide(solution),
        residuals={name: summary.residuals_of(solution, name, second) for name in placed},
    )
    return replace(result, warnings=tuple(warnings_about(result, seen, frames)))


def _frames(seen: Mapping[str, Sightings]) -> dict[str, str]:
    """Name each sensor's frame, after its topic if its messages give none of its own."""
    frames: dict[str, str] = {}
    for name, each in seen.items():
        frame = each.frame.lstrip('/')  # ROS 1 allowed the slash; tf2 refuses it
        is_free = frame and frame not in frames.values()
        frames[name] = frame if is_free else name.strip('/').replace('/', '_')
    return frames
