"""Small conversions between arrays and message fields.

Every number is cast to float: rclpy would publish the bits of an int or a float32 as garbage.
"""

from __future__ import annotations

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion, Vector3
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def shifted(stamp: Time, offset: float) -> Time:
    """Return a stamp moved by `offset` seconds, exact to the nanosecond and never before zero."""
    sec, nanosec = divmod(max(stamp.sec * 10**9 + stamp.nanosec + round(offset * 1e9), 0), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def point(xyz: ArrayLike) -> Point:
    """Return three numbers as a Point."""
    x, y, z = np.asarray(xyz, float).tolist()
    return Point(x=x, y=y, z=z)


def vector(xyz: ArrayLike) -> Vector3:
    """Return three numbers as a Vector3."""
    x, y, z = np.asarray(xyz, float).tolist()
    return Vector3(x=x, y=y, z=z)


def quaternion(rotation: ArrayLike | None) -> Quaternion:
    """Return the orientation whose axes are the columns of a 3x3 matrix; None is the identity."""
    if rotation is None:
        return Quaternion(w=1.0)
    x, y, z, w = Rotation.from_matrix(np.array(rotation, float)).as_quat().tolist()
    return Quaternion(x=x, y=y, z=z, w=w)
