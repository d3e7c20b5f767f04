"""Why a measurement was not accepted, in plain words. This decides nothing."""

from __future__ import annotations

from hyperfit_ros.fitting.outcome import ONE_RING, OUT_OF_BOUNDS, TOO_FEW, UNDETERMINED
from hyperfit_ros.jit import Record

_ADVICE = 'bring it nearer or use a larger target'


def flaw(measurement: Record) -> str:
    """Return what is most wrong with the shape, as the rest of a sentence about it."""
    outcome, evidence = measurement['outcome'], measurement['evidence']
    status, inliers, hidden = outcome['status'], outcome['inliers'], evidence['hidden']
    if hidden > inliers + evidence['through']:
        rays = hidden + inliers + evidence['through']
        return f'is hidden: {hidden:.0f} of {rays:.0f} rays end in front of it'
    if evidence['through'] > max(0.5 * inliers, 3):
        return 'lets rays pass through it'
    if status == TOO_FEW:
        return f'has too few points; {_ADVICE}'
    if status == ONE_RING:
        return f'is crossed by one ring only, which leaves its height open; {_ADVICE}'
    if evidence['runs_on'] > 1:
        return 'runs on like a wall, a pole or a body'
    worst = min(evidence['surface'], evidence['outline'])
    if status == OUT_OF_BOUNDS or evidence['size'] < min(worst, -1.0):
        count = 1 if outcome['shape']['is_sphere'] else 3
        measured = ', '.join(f'{axis:.3g}' for axis in outcome['measured_axes'][:count])
        return f'has its size out of bounds: it measures {measured}'
    if status == UNDETERMINED:
        return 'shows too little of itself'
    if worst > 0:
        return f'has too few points to be sure; {_ADVICE}'
    return 'has another shape' if worst == evidence['surface'] else 'has another outline'
