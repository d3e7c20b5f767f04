"""A LIDAR calibration, and the forms in which it is pasted elsewhere."""

from __future__ import annotations

import shlex
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.observability import deviations

UNOBSERVED_VARIANCE = 1e6
"""Stands in the covariance for a clock offset that the run did not show."""


@dataclass(frozen=True, eq=False)
class CalibratedPose:
    """A sensor's pose in the reference sensor's frame, and its clock."""

    parent_frame: str
    frame: str
    translation: np.ndarray
    quaternion: np.ndarray
    """x, y, z, w"""
    time_offset: float | None
    """Seconds to add to this sensor's stamps. None if the ball was hardly seen moving."""
    covariance: np.ndarray
    """7x7: translation, small rotations about the reference's axes, time offset."""
    held_out_residual: float
    """RMS distance from the other sensors' path, of ball positions left out of the fit."""

    @property
    def matrix(self) -> np.ndarray:
        """The 4x4 transform from this sensor's frame to the reference's."""
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_quat(self.quaternion).as_matrix()
        matrix[:3, 3] = self.translation
        return matrix

    @property
    def rpy(self) -> np.ndarray:
        """Roll, pitch and yaw about fixed axes, as in URDF."""
        with warnings.catch_warnings():  # pointing straight up or down, any split is right
            warnings.simplefilter('ignore')
            return Rotation.from_quat(self.quaternion).as_euler('xyz')

    @property
    def static_transform_publisher(self) -> str:
        words = ['ros2', 'run', 'tf2_ros', 'static_transform_publisher']
        names = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')
        for name, value in zip(names, [*self.translation, *self.quaternion], strict=True):
            words += [f'--{name}', f'{value:.7f}']
        return shlex.join([*words, '--frame-id', self.parent_frame, '--child-frame-id', self.frame])

    @property
    def urdf_origin(self) -> str:
        xyz, rpy = (' '.join(f'{v:.7f}' for v in part) for part in (self.translation, self.rpy))
        return f'<origin xyz="{xyz}" rpy="{rpy}"/>'

    def difference(self, matrix: np.ndarray, time_offset: float) -> np.ndarray:
        """Return how far this is from another pose and offset, in the order of `covariance`."""
        turn = Rotation.from_matrix(self.matrix[:3, :3] @ matrix[:3, :3].T).as_rotvec()
        delay = 0.0 if self.time_offset is None else self.time_offset - time_offset
        return np.array([*self.translation - matrix[:3, 3], *turn, delay])

    def describe(self) -> list[str]:
        shift, turn, delay = deviations(self.covariance)
        xyz = ' '.join(f'{value:.4f}' for value in self.translation)
        rpy = ' '.join(f'{value:.3f}' for value in np.degrees(self.rpy))
        clock = 'unobserved, because the ball was hardly seen moving'
        if self.time_offset is not None:
            clock = f'{self.time_offset:+.5f} s (+- {1e3 * delay:.2f} ms), to add to its stamps'
        return [
            f'translation        {xyz} m (+- {1e3 * shift:.2f} mm)',
            f'roll, pitch, yaw   {rpy} deg (+- {np.degrees(turn):.3f} deg)',
            f'clock offset       {clock}',
            f'held-out residual  {1e3 * self.held_out_residual:.1f} mm RMS',
        ]


@dataclass(frozen=True)
class SensorCheck:
    """What the run shows about one sensor by itself."""

    sightings: int
    used: int
    """Sightings that another sensor agreed with."""
    rejected: int
    """Sightings that another sensor contradicted."""
    range_noise: float | None
    radius: float
    """The ball's radius as this sensor sees it."""
    radius_sigma: float
    range_offset: float
    """How much too far away this sensor puts the ball. The poses are free of it."""

    def describe(self) -> str:
        noise = '' if self.range_noise is None else f'range noise {1e3 * self.range_noise:.1f} mm, '
        return (
            f'{noise}radius {1e3 * self.radius:.1f} mm, range offset '
            f'{1e3 * self.range_offset:+.1f} mm; {self.used} of {self.sightings} sightings used, '
            f'{self.rejected} rejected'
        )


@dataclass(frozen=True, eq=False)
class Extrinsics:
    reference: str
    poses: dict[str, CalibratedPose]
    """Every sensor but the reference."""
    checks: dict[str, SensorCheck]
    """Every sensor."""
    radius: float
    """The ball's radius as measured, which is the one that the poses rest on."""
    nominal_radius: float | None
    warnings: tuple[str, ...] = ()

    def matrix(self, sensor: str) -> np.ndarray:
        """Return the 4x4 transform from any sensor's frame to the reference's."""
        return np.eye(4) if sensor == self.reference else self.poses[sensor].matrix

    def describe(self) -> str:
        """Return the report that the command prints and the node logs."""
        lines = []
        for name, pose in self.poses.items():
            lines.append(f'{name} in the frame of {self.reference}:')
            details = [*pose.describe(), pose.static_transform_publisher, pose.urdf_origin]
            lines += [f'  {line}' for line in details]
        nominal = f', nominal {1e3 * self.nominal_radius:.1f} mm' if self.nominal_radius else ''
        lines.append(f'Sensor check (ball radius {1e3 * self.radius:.1f} mm{nominal}):')
        lines += [f'  {name}: {check.describe()}' for name, check in self.checks.items()]
        return '\n'.join([*lines, *(f'Warning: {warning}' for warning in self.warnings)])
