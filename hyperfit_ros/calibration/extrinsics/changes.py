"""Notice a sensor that was knocked, or whose clock stepped, during the run.

A robust fit sides with the longer part of such a run and calls the rest outliers. So each sensor's
residuals are searched for a time at which they change. The sensor is then adjusted as two, one
before and one after, and it has changed if those two differ.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.parameters import OFFSET, SWEEP, WIDTH
from hyperfit_ros.calibration.extrinsics.sightings import Sightings
from hyperfit_ros.calibration.extrinsics.solution import Solution, adjust_rig
from hyperfit_ros.errors import FitError

_SHORTEST = 5  # sightings on each side of a change
_SUSPECT_SHARE = 0.25  # of the residuals' variance that a change must explain to be tried
_MOST_TRIALS = 3
_CERTAIN = 50.0  # squared deviations between before and after; chance gives 24 once in 1,000
_CLEAR = 6.0  # held-out residuals by which the ball must leap; a real Kinect's leaps by four
_SEAM = 10  # sightings on each side of a change, at which that is measured
_CLOCK_GAP = 1.0  # s; a shorter step forwards leaves sightings that other sensors contradict
_NEAR = 0.6  # m; a sensor that misses the ball by less is following it, and not something else
_NAMED = 4.0  # deviations from which a change of the pose or of the clock is named


class Change(NamedTuple):
    sensor: str
    time: float
    """Of its last sighting before the change, on its own clock."""
    what: str
    after: Sightings


class _Suspect(NamedTuple):
    share: float
    sensor: str
    time: float


def find_change(
    seen: Mapping[str, Sightings], nominal: float | None, solution: Solution, second: float
) -> Change | None:
    """Return the clearest change, if there is one. `second` is a second in the user's time unit."""
    suspects = [each for name in solution.names for each in _suspects(solution, name)]
    # Of two sensors it cannot be told which one moved, and the other is blamed first.
    is_last = solution.names[0] if len(solution.names) == 2 else None
    suspects.sort(key=lambda each: (each.sensor == is_last, -each.share))
    tried: set[str] = set()
    for share, name, time in suspects:
        if share > _SUSPECT_SHARE and name not in tried and len(tried) < _MOST_TRIALS:
            tried.add(name)
            before, after = _split(seen[name], time)
            placed = {each: seen[each] for each in solution.names}
            what = _difference(
                {**placed, name: after, f'{name} before': before}, name, nominal, second
            )
            if what is None and _ends_beside_the_ball(solution, name, time):
                what = 'was knocked, or its clock stepped'
            if what:
                return Change(name, before.stamps[1], what, after)
    return None


def _suspects(solution: Solution, name: str) -> Iterator[_Suspect]:
    seen, association = solution.compared[name], solution.associations[name]
    index, fit = solution.names.index(name), solution.fit
    rows, chosen = fit.rows[index], solution.chosen[name]

    wrong = solution.rejected(name)
    judged = np.union1d(chosen, np.flatnonzero(wrong))
    if seen.kind == 'scanner':  # above and below are one sighting, and other things are in view
        near = np.flatnonzero(association.misses < _NEAR)
        judged = near[association.misses[near] <= association.misses[near ^ 1]]
    flags = wrong[judged] - wrong[judged].mean()
    yield from _best_split(name, seen.times[judged], np.ones((len(flags), 1, 1)), flags[:, None])

    linear = fit.linearize()
    slopes = (linear.whiteners @ linear.by_parameter)[rows, :, : OFFSET + 1]
    slopes = slopes * fit.weights[rows, None, None] ** 0.5
    yield from _best_split(
        name, seen.times[chosen], slopes, solution.validation.reduced.errors[rows, :, 0]
    )

    gap = int(np.diff(seen.times).argmax()) + 1
    agreed = association.agreed
    if seen.times[gap] - seen.times[gap - 1] > _CLOCK_GAP and min(gap, len(seen) - gap) > _SHORTEST:
        yield _Suspect(abs(agreed[:gap].mean() - agreed[gap:].mean()), name, seen.times[gap])


def _best_split(
    name: str, times: np.ndarray, slopes: np.ndarray, errors: np.ndarray
) -> Iterator[_Suspect]:
    """Yield the time at which separate linear fits before and after explain most of `errors`."""
    if len(times) <= 2 * _SHORTEST or not errors.any():
        return
    information = np.cumsum(slopes.transpose(0, 2, 1) @ slopes, axis=0)
    gradients = np.cumsum(slopes.transpose(0, 2, 1) @ errors[..., None], axis=0)
    ridge = np.diag(1e-6 * np.diag(information[-1]) + 1e-12)
    before, after = (
        np.sum(gradient * np.linalg.solve(matrix + ridge, gradient), axis=(1, 2))
        for matrix, gradient in (
            (information, gradients),
            (information[-1] - information, gradients[-1] - gradients),
        )
    )
    gains = before + after
    last = _SHORTEST - 1 + int(np.argmax(gains[_SHORTEST - 1 : -_SHORTEST]))
    yield _Suspect(float(gains[last] / np.sum(errors**2)), name, times[last + 1])


def _split(seen: Sightings, time: float) -> tuple[Sightings, Sightings]:
    first, last = seen.stamps
    before, after = seen.select(seen.times < time), seen.select(seen.times >= time)
    end = before.times.max(initial=first)
    return replace(before, span=(first, end)), replace(after, span=(time, last))


def _difference(
    seen: Mapping[str, Sightings], name: str, nominal: float | None, second: float
) -> str | None:
    """Say how a sensor differs from itself before. Empty if it does not, None if it is unknown."""
    try:
        solution = adjust_rig(seen, nominal)
    except FitError:
        return None
    earlier = list(seen)[-1]
    if not {name, earlier} <= set(solution.names):
        return None
    fit, (new, old) = solution.fit, map(solution.names.index, (name, earlier))
    turn = Rotation.from_matrix(fit.rotations[new] @ fit.rotations[old].T).as_rotvec()
    is_timed = all(fit.free[index, OFFSET] or index == 0 for index in (new, old))
    delay = (solution.offset(earlier) - solution.offset(name)) * (is_timed and fit.velocities.any())
    shift = fit.values[new, :3] - fit.values[old, :3]
    difference = np.array([*shift, *turn, -delay])
    signs = np.zeros((len(solution.names), WIDTH, OFFSET + 1))
    signs[new], signs[old] = np.eye(WIDTH, OFFSET + 1), -np.eye(WIDTH, OFFSET + 1)
    covariance = np.einsum('sai,satb,tbj->ij', signs, solution.validation.covariance, signs)
    covariance += 1e-14 * np.eye(OFFSET + 1)

    def squares(part: slice) -> float:
        return difference[part] @ np.linalg.solve(covariance[part, part], difference[part])

    # Two fits of a distorted sensor differ too, but they meet where one takes over from the other.
    linear, rows = fit.linearize(), np.arange(len(fit.sensor))
    rows = np.append(rows[fit.rows[old]][-_SEAM:], rows[fit.rows[new]][:_SEAM])
    step = np.concatenate([difference, fit.values[new, SWEEP:] - fit.values[old, SWEEP:]])
    misses = np.vstack([solution.validation.against_all[k].errors for k in (new, old)])
    jumps = np.mean((linear.by_parameter[rows] @ step) ** 2, axis=0) / np.mean(misses**2, axis=0)
    if squares(slice(None)) < _CERTAIN or jumps.max() < _CLEAR**2:
        return ''
    stepped = squares(slice(OFFSET, None)) > _NAMED**2
    words = []
    if squares(slice(OFFSET)) > _CERTAIN or not stepped:
        angle, length = np.degrees(np.linalg.norm(turn)), 1e3 * np.linalg.norm(shift)
        words.append(f'turned by {angle:.1f} deg and moved by {length:.0f} mm')
    if stepped:
        words.append(
            f'had its clock step by {second * delay:+.3f} {"s" if second == 1 else "frames"}'
        )
    return ', and '.join(words)


def _ends_beside_the_ball(solution: Solution, name: str, time: float) -> bool:
    """Whether a sensor goes on following the ball after `time`, but no longer agrees on where."""
    seen, association = solution.compared[name], solution.associations[name]
    late = (seen.times >= time) & np.isfinite(association.misses)
    if seen.kind == 'scanner' or late.sum() < _SHORTEST:
        return False
    return bool(np.mean(solution.rejected(name)[late] & (association.misses[late] < _NEAR)) > 0.8)
