"""What `hyperfit track` keeps of each cloud: a row of numbers for each target that was seen."""

from __future__ import annotations

import csv
import re
from array import array
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.io.files import replacing
from hyperfit_ros.tracking import Track

_SHARED = {
    'stamp': 'stamp',
    'center': 'x y z',
    'velocity': 'vx vy vz',
    'fit_center': 'fit_x fit_y fit_z',
    'fit_deviation': 'fit_sigma_x fit_sigma_y fit_sigma_z',
    'inliers': 'inliers',
}
_SPHERE = _SHARED | {'radius': 'radius', 'fit_radius': 'fit_radius'}
_ELLIPSOID = _SHARED | {'semi_axes': 'a b c', 'quaternion': 'qx qy qz qw'}


class TrackLog:
    """Each target's measurements in order, and the reasons for the clouds that gave none."""

    def __init__(self, names: list[str]) -> None:
        self.clouds = 0
        self.rows = {name: array('d') for name in names}
        self._columns = _SPHERE
        self._misses: dict[str, Counter[str]] = {name: Counter() for name in names}
        self._examples: dict[str, str] = {}
        self._warnings: dict[tuple[str, str], tuple[int, str]] = {}

    def add(self, tracks: dict[str, Track]) -> None:
        self.clouds += 1
        for name, track in tracks.items():
            if track.fit is None:
                kind = _kind(track.reason)
                self._misses[name][kind] += 1
                self._examples[kind] = track.reason
            else:
                self._columns = _ELLIPSOID if track.radius is None else _SPHERE
                self.rows[name].extend(_row(track))
                for warning in track.fit.warnings:
                    count, _ = self._warnings.get((name, _kind(warning)), (0, ''))
                    self._warnings[name, _kind(warning)] = count + 1, warning

    def warnings(self) -> list[str]:
        """Each kind of warning once for each target, in the words of its latest fit."""
        return [
            f'{name}, in {count:,} of {self.clouds:,} clouds: {warning}'
            for (name, _), (count, warning) in self._warnings.items()
        ]

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """One target's measurements, as an array for each quantity."""
        widths = [len(columns.split()) for columns in self._columns.values()]
        table = np.array(self.rows[name]).reshape(-1, sum(widths))
        parts = np.split(table, np.cumsum(widths)[:-1], axis=1)
        return {
            key: part[:, 0] if part.shape[1] == 1 else part
            for key, part in zip(self._columns, parts, strict=True)
        }

    def summary(self, name: str) -> str:
        values = self.arrays(name)
        text = f'{name} was seen in {len(values["stamp"]):,} of {self.clouds:,} clouds'
        if len(values['stamp']):
            key = 'radius' if 'radius' in values else 'semi_axes'
            size = ' '.join(f'{value:.4f}' for value in np.atleast_1d(values[key][-1]))
            error = 1000 * np.median(np.linalg.norm(values['fit_deviation'], axis=1))
            text += f', typically to {error:.2g} mm; {key.replace("_", "-")} {size} m'
        for kind, count in self._misses[name].most_common(1):
            text += f'\n  commonest reason for a miss ({count:,}): {self._examples[kind]}'
        return text

    def write_csv(self, path: Path) -> None:
        header = ' '.join(self._columns.values()).split()
        rows = [
            (row, name)
            for name, values in self.rows.items()
            for row in np.array(values).reshape(-1, len(header))
        ]
        with replacing(path) as file:
            writer = csv.writer(file, lineterminator='\n')
            writer.writerow([header[0], 'name', *header[1:]])
            for (stamp, *values), name in sorted(rows, key=lambda item: item[0][0]):
                writer.writerow([f'{stamp:.6f}', name, *(f'{value:.6f}' for value in values)])


def _kind(message: str) -> str:
    """The message without its numbers, which differ from cloud to cloud."""
    return re.sub(r'[-+]?\d[\d.,]*', '', message)


def _row(track: Any) -> list[float]:
    fit = track.fit
    row = [track.stamp, *track.center, *track.velocity, *fit.center]
    row += [*np.sqrt(fit.covariance.diagonal()[:3]), fit.inliers]
    if track.radius is not None:
        return [*row, track.radius, fit.radius]
    from scipy.spatial.transform import Rotation

    return [*row, *track.semi_axes, *Rotation.from_matrix(fit.rotation.copy()).as_quat()]
