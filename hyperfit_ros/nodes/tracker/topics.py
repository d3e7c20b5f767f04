"""One target's four topics: pose, semi_axes, fit and odometry."""

from __future__ import annotations

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Pose, PoseWithCovarianceStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.node import Node

from hyperfit_ros.fitting import Fit, SphereFit
from hyperfit_ros.nodes.common.diagnostics import OK, Status, full_name
from hyperfit_ros.nodes.common.endpoints import publisher
from hyperfit_ros.nodes.common.messages import point, quaternion, vector
from hyperfit_ros.tracking import Track

UNKNOWN_VARIANCE = 1e6
"""Stands for what is not measured, such as a sphere's orientation. Zero would mean certainty."""
_NO_ORIENTATION = np.diag([0.0] * 3 + [UNKNOWN_VARIANCE] * 3)
_POSE_OF_ELLIPSOID = np.ix_([0, 1, 2, 6, 7, 8], [0, 1, 2, 6, 7, 8])


class TargetTopics:
    """Publishes one target. The pose goes first, and the rest is built only for subscribers."""

    def __init__(self, node: Node, name: str, child_frame: str) -> None:
        self._owner = full_name(node)
        self.child_frame = child_frame
        self.measurement = PoseWithCovarianceStamped()
        """The latest pose, whose header the other topics share."""
        self._pose = publisher(node, PoseWithCovarianceStamped, f'~/{name}/pose')
        self._semi_axes = publisher(node, Vector3Stamped, f'~/{name}/semi_axes')
        self._fit = publisher(node, DiagnosticArray, f'~/{name}/fit')
        self._odometry = publisher(node, Odometry, f'~/{name}/odometry')

    def publish_pose(self, stamp: Any, frame: str, fit: Fit) -> None:
        """Publish this scan's own measurement."""
        header, measured = self.measurement.header, self.measurement.pose
        header.stamp, header.frame_id = stamp, frame
        measured.pose.position = point(fit.center)
        covariance = measured.covariance.reshape(6, 6)
        if isinstance(fit, SphereFit):
            measured.pose.orientation = quaternion(None)
            covariance[:] = _NO_ORIENTATION
            covariance[:3, :3] = fit.covariance[:3, :3]
        else:
            measured.pose.orientation = quaternion(fit.rotation)
            covariance[:] = fit.covariance[_POSE_OF_ELLIPSOID]
        self._pose.publish(self.measurement)

    def publish_rest(self, track: Track, fit: Fit) -> None:
        """Publish the size, the fit's parameters and the filtered state that go with the pose."""
        header = self.measurement.header
        if self._odometry.get_subscription_count():
            self._odometry.publish(self._as_odometry(track, fit))
        if self._semi_axes.get_subscription_count():
            self._semi_axes.publish(Vector3Stamped(header=header, vector=vector(fit.semi_axes)))
        if self._fit.get_subscription_count():
            status = Status(track.name, OK, track.state, _fit_values(fit)).to_message(self._owner)
            self._fit.publish(DiagnosticArray(header=header, status=[status]))

    def filtered_pose(self, track: Track) -> Pose:
        """Return the filtered position with the measured orientation."""
        assert track.center is not None
        return Pose(
            position=point(track.center), orientation=self.measurement.pose.pose.orientation
        )

    def _as_odometry(self, track: Track, fit: Fit) -> Odometry:
        assert track.covariance is not None and track.velocity is not None
        message = Odometry(header=self.measurement.header, child_frame_id=self.child_frame)
        message.pose.pose = self.filtered_pose(track)
        pose_covariance = message.pose.covariance.reshape(6, 6)
        pose_covariance[:3, :3] = track.covariance[:3, :3]
        pose_covariance[3:, 3:] = self.measurement.pose.covariance.reshape(6, 6)[3:, 3:]
        # A twist is given in the child frame.
        axes = np.eye(3) if isinstance(fit, SphereFit) else fit.rotation
        message.twist.twist.linear = vector(axes.T @ track.velocity)
        twist_covariance = message.twist.covariance.reshape(6, 6)
        twist_covariance[:] = _NO_ORIENTATION
        twist_covariance[:3, :3] = axes.T @ track.covariance[3:6, 3:6] @ axes
        return message


def _fit_values(fit: Fit) -> dict[str, Any]:
    sizes = ['radius'] if isinstance(fit, SphereFit) else [f'semi_axis_{axis}' for axis in 'xyz']
    names = [f'center_{axis}' for axis in 'xyz'] + sizes
    deviations = np.sqrt(np.maximum(np.diag(fit.covariance), 0))
    values: dict[str, Any] = {}
    for name, value, sigma in zip(names, [*fit.center, *fit.semi_axes], deviations, strict=False):
        values[name], values[f'{name}_sigma'] = value, sigma
    for name in ('sigma_range', 'sigma_lateral', 'inliers', 'kappa', 'iterations'):
        values[name] = getattr(fit, name)
    if fit.mu is not None:
        values.update(zip(('mu_x', 'mu_y', 'mu_z'), fit.mu, strict=True))
    return {**values, 'points': len(fit.weights)}
