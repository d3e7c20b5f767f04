"""A sensor's poses over time as a CSV file."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hyperfit_ros.io.files import replacing
from hyperfit_ros.registration import Location

_HEADER = 'stamp x y z qx qy qz qw sigma_x sigma_y sigma_z sigma_rx sigma_ry sigma_rz spheres'


def write_poses(path: Path, locations: Iterable[Location]) -> None:
    """Write a row for each location that has a pose."""
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(_HEADER.split())
        for location in locations:
            if pose := location.pose:
                place = (f'{value:.6f}' for value in (location.stamp, *pose.translation))
                turn = (f'{value:.9f}' for value in pose.quaternion)
                deviations = (f'{value:.3g}' for value in np.sqrt(pose.covariance.diagonal()))
                writer.writerow([*place, *turn, *deviations, len(location.residuals)])
