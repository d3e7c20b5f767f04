"""A track's recent filter steps, in the order of their times."""

from __future__ import annotations

from hyperfit_ros.jit import Array, Record, kernel, subkernel
from hyperfit_ros.sensors.memory import copy
from hyperfit_ros.tracking.motion import advance, start
from hyperfit_ros.tracking.table import HISTORY


@subkernel
def newest(track: Record, history: Array) -> Record:
    return history[track.slots[track.steps - 1]]


@kernel
def predict(track: Record, history: Array, time: float, work: Record) -> None:
    """Leave in `work.step` the belief at a time, from the last step before it."""
    k = track.steps - 1
    while k > 0 and history[track.slots[k]].observation.time > time:
        k -= 1
    work.step.observation.time, work.step.observation.count = time, 0
    advance(history[track.slots[k]], work.step, work.kalman)


@subkernel
def correct(track: Record, history: Array, work: Record) -> Record:
    """Take in `work.observation` at its own time, and the later ones again. Return its step."""
    slots, time = track.slots, work.observation.time
    free = track.steps
    if track.steps == HISTORY:
        free, track.steps = slots[0], HISTORY - 1
        for k in range(track.steps):
            slots[k] = slots[k + 1]
    place = track.steps
    while place > 1 and history[slots[place - 1]].observation.time > time:
        slots[place], place = slots[place - 1], place - 1
    slots[place], track.steps = free, track.steps + 1
    copy(work.observation, history[free].observation)
    if place == 0:
        copy(work.observation, work.step.observation)
        start(work.step, track.shape.axes[2])
    for k in range(place, track.steps):
        advance(history[slots[k - 1]] if k else work.step, history[slots[k]], work.kalman)
    return history[free]
