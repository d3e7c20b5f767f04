"""The joints to edit, so that each calibrated sensor lands where it was measured."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.calibration.extrinsics.result import (
    CalibratedPose,
    Extrinsics,
    origin_of,
    urdf_origin,
)
from hyperfit_ros.errors import InputError
from hyperfit_ros.io.frames import Edge, FrameTree
from hyperfit_ros.io.urdf import Urdf
from hyperfit_ros.registration.rigid import carried
from hyperfit_ros.sensors.poses import homogeneous

_BODY = re.compile(r'(?!base_)(.+_)(?:link|sensor|frame)')
"""A driver names its frames after the sensor's body: `camera_link`, then `camera_color_frame`."""


def with_joints(result: Extrinsics, tree: FrameTree, urdf: Urdf | None = None) -> Extrinsics:
    """Return the result with each pose's `joint`, or with a warning that says why it has none.

    The reference stays where it is, and the tree gets the new poses. Sensors in one body share a
    joint, which the first of them decides.
    """
    mounts, reasons = _choose_mounts(result, tree, urdf)
    joints: dict[str, dict[str, Any]] = {}
    for sensor in sorted(mounts, key=lambda name: len(tree.ancestry(mounts[name].child))):
        edge = mounts[sensor]
        if edge.child not in joints:
            name = urdf.joints[edge.child].name if urdf and edge.child in urdf.joints else None
            joints[edge.child] = {'name': name, **_move(edge, result.poses[sensor], tree)}
    poses = {
        sensor: replace(pose, joint=joints[mounts[sensor].child]) if sensor in mounts else pose
        for sensor, pose in result.poses.items()
    }
    warnings = [f'{sensor} has no joint to edit: {why}' for sensor, why in reasons.items()]
    return replace(result, poses=poses, warnings=(*result.warnings, *warnings))


def _choose_mounts(
    result: Extrinsics, tree: FrameTree, urdf: Urdf | None
) -> tuple[dict[str, Edge], dict[str, str]]:
    """Take the highest joint that carries a sensor alone, or else the lowest that carries it."""
    branches, mounts, reasons = {}, {}, {}
    for sensor, pose in result.poses.items():
        try:
            tree.pose(pose.parent_frame, pose.frame)
            branches[sensor] = tree.branches(pose.parent_frame, pose.frame)[1]
        except InputError as error:
            if urdf:
                raise InputError(f'{urdf.path} does not place {sensor}: {error}') from None
            reasons[sensor] = str(error)
    users = Counter(edge.child for branch in branches.values() for edge in branch)
    for sensor, branch in branches.items():
        edges = [edge for edge in _below_motion(branch) if not _is_drivers(edge, urdf)]
        own = [edge for edge in edges if users[edge.child] == 1]
        if edges:
            mounts[sensor] = own[-1] if own else edges[0]
        elif urdf and not all(_is_drivers(edge, None) for edge in branch):
            frame = result.poses[sensor].frame
            raise InputError(f"{urdf.path} has no joint that carries the frame '{frame}'")
        else:
            reasons[sensor] = "it is in the reference's body, or the reference is mounted on it"
    return mounts, reasons


def _below_motion(branch: list[Edge]) -> list[Edge]:
    """Return the edges below the lowest joint that can turn. ROS 1 puts fixed ones on /tf too."""
    turning = [k for k, edge in enumerate(branch) if not edge.is_static]
    return branch[: turning[0]] or branch if turning else branch


def _is_drivers(edge: Edge, urdf: Urdf | None) -> bool:
    body = _BODY.fullmatch(edge.parent)
    named_so = 'optical' in edge.child or bool(body and edge.child.startswith(body[1]))
    return named_so or bool(urdf and not urdf.is_xacro and edge.child not in urdf.joints)


def _move(edge: Edge, pose: CalibratedPose, tree: FrameTree) -> dict[str, Any]:
    """Move a joint in the tree, and describe it. Its covariance is about the parent's axes."""
    T_parent_reference = tree.pose(edge.parent, pose.parent_frame)
    T_reference_child = pose.matrix @ tree.pose(pose.frame, edge.child)
    lever = T_reference_child[:3, 3] - pose.translation
    covariance = carried(pose.covariance[:6, :6], lever, T_parent_reference[:3, :3])
    present, measured = edge.at(None), T_parent_reference @ T_reference_child
    tree.put(Edge.fixed(edge.parent, edge.child, measured))
    turn = Rotation.from_matrix(measured[:3, :3] @ present[:3, :3].T)
    change = np.concatenate([measured[:3, 3] - present[:3, 3], turn.as_rotvec()])
    return {
        'parent': edge.parent,
        'child': edge.child,
        'translation': measured[:3, 3],
        'quaternion': Rotation.from_matrix(measured[:3, :3]).as_quat(),
        'covariance': covariance,
        'urdf_origin': urdf_origin(measured),
        'change': {
            'translation': change[:3],
            'quaternion': turn.as_quat(),
            'millimetres': 1e3 * np.linalg.norm(change[:3]),
            'degrees': np.degrees(turn.magnitude()),
            'deviations': np.sqrt(change @ np.linalg.solve(covariance, change)),
        },
    }


def write_urdf(path: Path, urdf: Urdf, result: Extrinsics) -> None:
    """Save the URDF with the joints' new origins, or raise InputError with the lines to paste."""
    joints = {pose.joint['child']: pose.joint for pose in result.poses.values() if pose.joint}
    if not joints:
        raise InputError(f'{path} was not written: no sensor has a joint to edit')
    if not all(map(urdf.can_edit, joints)):
        lines = [f"  '{j['parent']}' to '{c}': {j['urdf_origin']}" for c, j in joints.items()]
        cause = f'xacro or TF sets some of these joints, so paste their origins into {urdf.path}'
        raise InputError('\n'.join([f'{path} was not written: {cause}', *lines]))
    poses = {
        c: homogeneous(Rotation.from_quat(j['quaternion']).as_matrix(), j['translation'])
        for c, j in joints.items()
    }
    urdf.write(path, {child: origin_of(pose) for child, pose in poses.items()})
