"""Solve for what the motion shows of the mounting, and hold the rest at its likeliest value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.magnetometer.gyro import model, start
from hyperfit_ros.calibration.magnetometer.gyro.model import Estimate
from hyperfit_ros.calibration.magnetometer.gyro.observability import turning_axis
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.gyro.solver import Solution, solve

# A mounting within so many variances of a right-angle one is taken to be that one. With three
# degrees of freedom, chance exceeds this once in a thousand runs.
RIGHT_ANGLE_GATE = 16.3
# The largest tilt of a ring, in radians, that is put down to soft iron: an axis ratio of 1.5.
SOFT_IRON_TILT = 0.2
# Enough to learn the bias and the noise. A run about one axis would never converge with all free.
_FIRST_STEPS = 6


def solve_observable(estimate: Estimate, recording: Recording) -> Solution:
    """Solve for everything, or for the plane alone if the sensor turned about one axis."""
    solution = solve(estimate, recording, max_steps=_FIRST_STEPS)
    if not turning_axis(solution)[1]:
        solution = solve(solution.estimate, recording, solution)
    axis, is_only_axis = turning_axis(solution)
    return _in_the_plane(solution, axis) if is_only_axis else solution


def at_right_angles(solution: Solution) -> Solution:
    """Refit with the nearest right-angle mounting, unless the data speak against it.

    Sensors are nearly always mounted so, and a gentle motion can hardly tell a tilted mount from
    soft iron.
    """
    estimate, mounts = solution.estimate, start.RIGHT_ANGLE_MOUNTS
    nearest = mounts[np.argmax(np.sum(mounts * estimate.rotation, axis=(1, 2)))]
    turn = Rotation.from_matrix(nearest @ estimate.rotation.T).as_rotvec()
    pull = np.linalg.solve(solution.covariance[model.MOUNT, model.MOUNT], turn)
    if turn @ pull > RIGHT_ANGLE_GATE:
        return solution
    aligned = replace(estimate.moved(solution.covariance[:, model.MOUNT] @ pull), rotation=nearest)
    refit = solve(aligned, solution.recording, solution, np.eye(model.UNKNOWNS)[model.MOUNT])
    # The mounting may still be a little off, so the errors stay those of the free one.
    return replace(solution, estimate=replace(refit.estimate, rotation=nearest))


def _in_the_plane(solution: Solution, axis: np.ndarray) -> Solution:
    """Refit a run about one axis, which shows no offset or gain along it, and no turn about it.

    The offset goes to the centre of the ring. The mounting becomes the right-angle one nearest to
    none, if soft iron can explain the ring's tilt against that.
    """
    estimate, recording = solution.estimate, solution.recording
    normal = axis @ estimate.rotation @ estimate.matrix
    height = np.median(estimate.fields(recording) @ axis)
    offset = estimate.offset + height * np.linalg.solve(estimate.rotation @ estimate.matrix, axis)
    mounts = start.RIGHT_ANGLE_MOUNTS
    mounts = mounts[axis @ mounts @ normal > np.cos(SOFT_IRON_TILT) * np.linalg.norm(normal)]
    held = np.eye(model.UNKNOWNS)[model.MOUNT]
    if len(mounts):
        estimate = replace(estimate, rotation=max(mounts, key=np.trace))
    else:
        held = axis[None] @ held
    along = np.zeros((2, model.UNKNOWNS))
    along[0, model.OFFSET], along[0, model.MOTOR] = normal, normal * recording.current.mean()
    along[1, model.SOFT_IRON] = model.STRETCHES @ normal @ normal
    flat = replace(estimate, offset=offset, soft_iron=np.zeros(5))
    return replace(solve(flat, recording, held=np.vstack([held, along])), only_axis=axis)
