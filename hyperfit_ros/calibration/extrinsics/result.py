"""A rig's calibration, and the forms in which it is pasted elsewhere."""

from __future__ import annotations

import shlex
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.sensors.poses import homogeneous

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
    held_out_pixels: float | None = None
    """The same in a camera's picture."""
    time_unit: str = 's'
    """Of `time_offset` and its variance: 's', or 'frames' for files that a counter numbers."""
    joint: dict[str, Any] | None = None
    """The robot's joint that puts the sensor here, as `io/joints.py` describes it."""

    @property
    def matrix(self) -> np.ndarray:
        """The 4x4 transform from this sensor's frame to the reference's."""
        return homogeneous(Rotation.from_quat(self.quaternion).as_matrix(), self.translation)

    @property
    def rpy(self) -> np.ndarray:
        """Roll, pitch and yaw about fixed axes, as in URDF."""
        return _rpy(self.matrix)

    @property
    def static_transform_publisher(self) -> str:
        words = ['ros2', 'run', 'tf2_ros', 'static_transform_publisher']
        names = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')
        for name, value in zip(names, [*self.translation, *self.quaternion], strict=True):
            words += [f'--{name}', f'{value:.7f}']
        return shlex.join([*words, '--frame-id', self.parent_frame, '--child-frame-id', self.frame])

    @property
    def urdf_origin(self) -> str:
        return urdf_origin(self.matrix)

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
            error = f'{1e3 * delay:.2f} ms' if self.time_unit == 's' else f'{delay:.3f}'
            clock = f'{self.time_offset:+.5f} {self.time_unit} (+- {error}), to add to its stamps'
        return [
            f'translation        {xyz} m (+- {1e3 * shift:.2f} mm)',
            f'roll, pitch, yaw   {rpy} deg (+- {np.degrees(turn):.3f} deg)',
            f'clock offset       {clock}',
            f'held-out residual  {_lengths(self.held_out_residual, self.held_out_pixels)} RMS',
        ]


@dataclass(frozen=True)
class HeldOut:
    """How far one sensor's ball is from another's, under calibrations that saw neither."""

    distance: float
    """RMS, in metres."""
    pixels: float | None
    """RMS in the picture, if the first sensor is a camera."""
    count: int

    def describe(self) -> str:
        return _lengths(self.distance, self.pixels)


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
    kind: str = 'lidar'
    depth_scale: float | None = None
    """A depth camera's distances over the true ones. The poses are free of it."""
    focal_scale: float | None = None
    """A camera's given focal length over the one that fits the run. The poses are free of it."""
    time_jitter: float | None = None
    """The deviation of its stamps about its clock."""
    held_out: dict[str, HeldOut] = field(default_factory=dict)
    """Against each sensor that it shares a view with."""

    def describe(self) -> str:
        parts = [] if self.range_noise is None else [f'range noise {1e3 * self.range_noise:.1f} mm']
        parts.append(f'radius {1e3 * self.radius:.1f} mm')
        if self.kind != 'camera':
            parts.append(f'range offset {1e3 * self.range_offset:+.1f} mm')
        if self.depth_scale is not None:
            parts.append(f'depth scale {self.depth_scale - 1:+.1%}')
        if self.focal_scale is not None:
            parts.append(f'focal length {self.focal_scale - 1:+.1%}')
        counts = f'{self.used} of {self.sightings} sightings used, {self.rejected} rejected'
        return f'{", ".join(parts)}; {counts}'


@dataclass(frozen=True, eq=False)
class Guidance:
    """Where the ball would add most to what is known."""

    place: np.ndarray
    """In the reference's frame."""
    text: str


@dataclass(frozen=True, eq=False)
class Residuals:
    """One sensor's held-out residuals, sighting by sighting."""

    stamps: np.ndarray
    """On its own clock."""
    times: np.ndarray
    """On the reference's clock."""
    positions: np.ndarray
    """Of the ball, in the reference's frame."""
    speeds: np.ndarray
    distances: np.ndarray
    pixels: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Extrinsics:
    reference: str
    poses: dict[str, CalibratedPose]
    """Every placed sensor but the reference."""
    checks: dict[str, SensorCheck]
    """Every placed sensor."""
    radius: float
    """The radius that the poses rest on: as LIDARs measure it, or else as it was given."""
    nominal_radius: float | None
    warnings: tuple[str, ...] = ()
    unplaced: dict[str, str] = field(default_factory=dict)
    """Why each of the other sensors has no pose."""
    guidance: Guidance | None = None
    saved: dict[str, str] | None = None
    """Of a result that was loaded: its `date`, `source` and `package_version`."""
    residuals: dict[str, Residuals] = field(default_factory=dict)
    """For plots. They are not saved."""

    def matrix(self, sensor: str) -> np.ndarray:
        """Return the 4x4 transform from any sensor's frame to the reference's."""
        return np.eye(4) if sensor == self.reference else self.poses[sensor].matrix

    def describe(self) -> str:
        """Return the report that the command prints and the node logs."""
        lines = []
        for name, pose in self.poses.items():
            lines.append(f'{name} in the frame of {self.reference}:')
            details = [
                *pose.describe(),
                *(
                    _joint_lines(pose.joint)
                    if pose.joint
                    else (pose.static_transform_publisher, pose.urdf_origin)
                ),
            ]
            lines += [f'  {line}' for line in details]
        lines += [f'{name} could not be placed: {why}' for name, why in self.unplaced.items()]
        nominal = f', nominal {1e3 * self.nominal_radius:.1f} mm' if self.nominal_radius else ''
        lines.append(f'Sensor check (ball radius {1e3 * self.radius:.1f} mm{nominal}):')
        for name, check in self.checks.items():
            lines.append(f'  {name}: {check.describe()}')
            pairs = check.held_out.items()
            lines += [f'    held out, against {other}: {each.describe()}' for other, each in pairs]
        if self.guidance:
            lines.append(f'To improve it, {self.guidance.text}.')
        return '\n'.join([*lines, *(f'Warning: {warning}' for warning in self.warnings)])


def origin_of(matrix: np.ndarray) -> dict[str, str]:
    """Return a pose as the attributes of a URDF origin."""
    parts = {'xyz': matrix[:3, 3], 'rpy': _rpy(matrix)}
    return {name: ' '.join(f'{value:.7f}' for value in part) for name, part in parts.items()}


def urdf_origin(matrix: np.ndarray) -> str:
    return '<origin xyz="{xyz}" rpy="{rpy}"/>'.format(**origin_of(matrix))


def _rpy(matrix: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():  # pointing straight up or down, any split is right
        warnings.simplefilter('ignore')
        return Rotation.from_matrix(matrix[:3, :3]).as_euler('xyz')


def _joint_lines(joint: dict[str, Any]) -> list[str]:
    name = f" '{joint['name']}'" if joint['name'] else ''
    change = '{millimetres:.1f} mm and {degrees:.3f} deg, or {deviations:.1f} deviations'
    return [
        f"the joint{name} from '{joint['parent']}' to '{joint['child']}' changes by "
        + change.format(**joint['change']),
        joint['urdf_origin'],
    ]


def _lengths(distance: float, pixels: float | None) -> str:
    return f'{1e3 * distance:.1f} mm' + ('' if pixels is None else f', {pixels:.2f} px')
