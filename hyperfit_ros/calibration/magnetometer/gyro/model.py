"""The equations of the gyro-aided fit.

The corrected field y = matrix (raw - offset - motor current) has a constant strength |y|. Turned
by the mounting and by the gyro's attitude, it has a constant direction:

    u(t) = R(t - delay) rotation y / |y|

Neither is quite constant, since a gyro drifts and the field differs from place to place. How
little each one drifts is learned from the log (`drift.py`).
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.magnetometer.gyro.attitude import Attitudes
from hyperfit_ros.calibration.magnetometer.gyro.recording import Recording
from hyperfit_ros.calibration.magnetometer.surface import distortion_basis

# The unknowns' places in a step. The offset comes first, as `steps.shifted` expects.
OFFSET, SOFT_IRON, MOUNT = slice(0, 3), slice(3, 8), slice(8, 11)
MOTOR, BIAS, GAIN = slice(11, 14), slice(14, 17), slice(17, 20)
DELAY, CURRENT_DELAY, UNKNOWNS = 20, 21, 22

CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)
"""CROSS[i] @ v is the cross product of the i-th axis with v."""
STRETCHES = distortion_basis(3)[1:]


@dataclass(frozen=True)
class Estimate:
    offset: np.ndarray
    rotation: np.ndarray
    motor: np.ndarray
    gain: np.ndarray
    """The true rate is `gain * (gyro - bias)`."""
    bias: np.ndarray = field(default_factory=lambda: np.zeros(3))
    soft_iron: np.ndarray = field(default_factory=lambda: np.zeros(5))
    """The matrix's logarithm in terms of `STRETCHES`, which keeps its determinant at 1."""
    delay: float = 0.0
    current_delay: float = 0.0
    """How much later the magnetometer shows a current than the log does."""

    @property
    def matrix(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(np.tensordot(self.soft_iron, STRETCHES, 1))
        return vectors * np.exp(values) @ vectors.T

    @property
    def matrix_slopes(self) -> np.ndarray:
        """(5, 3, 3): the matrix's derivatives by `soft_iron`."""
        nudges = 1e-6 * np.eye(5)
        nudged = [replace(self, soft_iron=self.soft_iron + nudge).matrix for nudge in nudges]
        return (np.array(nudged) - self.matrix) / 1e-6

    def moved(self, step: np.ndarray) -> Estimate:
        return Estimate(
            self.offset + step[OFFSET],
            Rotation.from_rotvec(step[MOUNT]).as_matrix() @ self.rotation,
            self.motor + step[MOTOR],
            self.gain + step[GAIN],
            self.bias + step[BIAS],
            self.soft_iron + step[SOFT_IRON],
            self.delay + step[DELAY],
            self.current_delay + step[CURRENT_DELAY],
        )

    def fields(self, recording: Recording) -> np.ndarray:
        """Return the corrected samples in the gyro's axes."""
        current = recording.current - self.current_delay * recording.current_rate
        earth = recording.samples - self.offset - np.outer(current, self.motor)
        return earth @ (self.rotation @ self.matrix).T

    def attitudes(self, recording: Recording) -> Attitudes:
        return recording.gyro.attitudes(recording.times - self.delay, self.gain, self.bias)

    def field_slopes(self, fields: np.ndarray, recording: Recording) -> np.ndarray:
        """Return (n, 3, UNKNOWNS): the derivatives of `fields`, where they have these values."""
        whole = self.rotation @ self.matrix
        changes = np.concatenate([self.rotation @ self.matrix_slopes @ np.linalg.inv(whole), CROSS])
        slopes = np.zeros((len(fields), 3, UNKNOWNS))
        slopes[:, :, OFFSET] = -whole
        slopes[:, :, SOFT_IRON.start : MOUNT.stop] = np.tensordot(fields, changes.T, 1)
        slopes[:, :, MOTOR] = -whole * recording.current[:, None, None]
        slopes[:, :, CURRENT_DELAY] = np.outer(recording.current_rate, whole @ self.motor)
        return slopes


def slopes(
    estimate: Estimate,
    recording: Recording,
    attitudes: Attitudes,
    directions: np.ndarray,
    strength: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the derivatives of log |y|, (n, 1, UNKNOWNS), and of u, (n, 3, UNKNOWNS).

    They are taken at the smoothed `directions` u. At the measured ones they would share the
    residuals' noise, and that biases whatever the motion shows only weakly.
    """
    rotations = attitudes.rotations
    local = np.einsum('nij,ni->nj', rotations, directions)
    changes = estimate.field_slopes(strength * local, recording) / strength
    along = local[:, None] @ changes
    across = (rotations - directions[:, :, None] * local[:, None]) @ changes
    turn = -np.tensordot(directions, CROSS, 1)  # turn @ a is the change of u under a small turn a
    across[:, :, DELAY] = -(turn @ (rotations @ attitudes.rates[:, :, None]))[..., 0]
    # An error in the rate turns u step by step, each time about where u then points.
    by_rate = np.diff(np.concatenate([attitudes.by_bias, attitudes.by_gain], axis=2), axis=0)
    across[1:, :, BIAS.start : GAIN.stop] = np.cumsum(turn[1:] @ by_rate, axis=0)
    return along, across
