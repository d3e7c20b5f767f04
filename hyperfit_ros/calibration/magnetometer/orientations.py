"""The numbered sensor orientations of PX4 and ArduPilot, which agree on these 41."""

from __future__ import annotations

import numpy as np

# Roll, pitch and yaw in degrees, in the order of the numbers.
_ANGLES = (
    *((0, 0, yaw) for yaw in range(0, 360, 45)),
    *((180, 0, yaw) for yaw in range(0, 360, 45)),
    *((roll, 0, yaw) for roll in (90, 270) for yaw in range(0, 180, 45)),
    *((0, 90, 0), (0, 270, 0), (0, 180, 90), (0, 180, 270)),
    *((90, 90, 0), (180, 90, 0), (270, 90, 0), (90, 180, 0), (270, 180, 0)),
    *((90, 270, 0), (180, 270, 0), (270, 270, 0), (90, 180, 90), (90, 0, 270)),
    *((90, 68.5, 293.3), (0, 315, 0), (90, 315, 0)),
)
# Half the step of 45° between neighbouring orientations would always find one. This is the error
# that a mount made by hand has, in degrees.
TOLERANCE_DEG = 10.0


def from_angles(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """Return the matrix from a sensor's axes to the vehicle's, for angles in degrees."""
    from scipy.spatial.transform import Rotation  # Most runs never need it, and it loads slowly.

    return Rotation.from_euler('xyz', [roll, pitch, yaw], degrees=True).as_matrix()


def from_number(number: float) -> np.ndarray | None:
    """Return an orientation's matrix, or None for a custom one."""
    return from_angles(*_ANGLES[int(number)]) if 0 <= number < len(_ANGLES) else None


def degrees_between(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.sum(first * second) - 1) / 2, -1, 1))))


def nearest_number(rotation: np.ndarray) -> int | None:
    """Return the number of the orientation within `TOLERANCE_DEG` of a matrix, if there is one."""
    angles = [round(degrees_between(from_angles(*each), rotation), 3) for each in _ANGLES]
    return int(np.argmin(angles)) if min(angles) <= TOLERANCE_DEG else None
