"""A LIDAR calibration as plain data, and as a YAML file."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.io import calibration_file

KIND = 'lidar_extrinsics'


def as_document(result: Extrinsics) -> dict[str, Any]:
    """Return the result under its attribute names, with the lines to paste."""
    document = asdict(result)
    for name, pose in result.poses.items():
        document['poses'][name].update(
            rpy=pose.rpy,
            static_transform_publisher=pose.static_transform_publisher,
            urdf_origin=pose.urdf_origin,
        )
    return document


def save(path: str | Path, result: Extrinsics) -> None:
    calibration_file.save(path, KIND, as_document(result))
