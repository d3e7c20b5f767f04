"""Does a calibration still hold? A new run's poses against those on record."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.calibration.extrinsics.result import CalibratedPose, Extrinsics
from hyperfit_ros.errors import InputError
from hyperfit_ros.registration.rigid import carried

Expected = tuple[np.ndarray, np.ndarray]
"""T_reference_sensor on record, and the 6x6 covariance of that."""
Record = Callable[[str, CalibratedPose], Expected]
"""Looks a sensor up, or raises InputError."""

_MOVED = 4.5
"""Deviations, in six dimensions, that chance exceeds in one run of 400."""
_BLIND = (0.02, np.radians(0.5))
"""Deviations of translation and rotation from which a run could miss a knock that matters."""


class Verdict(NamedTuple):
    verdict: Literal['holds', 'moved', 'unknown']
    reason: str
    millimetres: float | None = None
    degrees: float | None = None
    deviations: float | None = None


def check_extrinsics(result: Extrinsics, record: Record) -> dict[str, Verdict]:
    """Return a verdict on each sensor but the reference, against which the others are measured."""
    verdicts = {name: Verdict('unknown', why) for name, why in result.unplaced.items()}
    for name, pose in result.poses.items():
        try:
            verdicts[name] = _judge(pose, *record(name, pose))
        except InputError as error:
            verdicts[name] = Verdict('unknown', str(error))
    return verdicts


def absent(saved: Extrinsics, result: Extrinsics) -> dict[str, Verdict]:
    """Return a verdict on each sensor of a calibration that a run does not have."""
    topics = {name.strip('/') for name in (result.reference, *result.poses, *result.unplaced)}
    return {
        name: Verdict('unknown', 'it is not in the recording')
        for name, frame in _frames(saved).items()
        if name.strip('/') not in topics and frame not in _frames(result).values()
    }


def _frames(result: Extrinsics) -> dict[str, str]:
    frames = {name: pose.frame for name, pose in result.poses.items()}
    for pose in result.poses.values():
        frames[result.reference] = pose.parent_frame
    return frames


def _judge(pose: CalibratedPose, expected: np.ndarray, uncertainty: np.ndarray) -> Verdict:
    change, covariance = pose.difference(expected, 0.0)[:6], pose.covariance.copy()
    covariance[:6, :6] += uncertainty
    millimetres = 1e3 * float(np.linalg.norm(change[:3]))
    degrees = float(np.degrees(np.linalg.norm(change[3:])))
    far = float(np.sqrt(change @ np.linalg.solve(covariance[:6, :6], change)))
    shift, turn, _ = deviations(covariance)
    text = f'{millimetres:.1f} mm and {degrees:.3f} deg from the record, or {far:.1f} deviations'
    bars = f'+- {1e3 * shift:.1f} mm and {np.degrees(turn):.3f} deg'
    if far > _MOVED:
        return Verdict('moved', text, millimetres, degrees, far)
    if shift > _BLIND[0] or turn > _BLIND[1]:
        why = f'the comparison is good only to {bars}; move the ball further, and for longer'
        return Verdict('unknown', why, millimetres, degrees, far)
    return Verdict('holds', f'{text} ({bars})', millimetres, degrees, far)


def saved_record(saved: Extrinsics, reference: str) -> Record:
    """Look sensors up in an earlier calibration, by their topics or else by their frames."""
    frames = {frame: name for name, frame in _frames(saved).items() if frame}
    topics = {name.strip('/'): name for name in (saved.reference, *saved.poses)}

    def find(topic: str, frame: str) -> Expected:
        name = topics.get(topic.strip('/')) or frames.get(frame)
        if name is None:
            raise InputError(f"the file has neither {topic} nor its frame '{frame}'")
        is_reference = name == saved.reference
        covariance = np.zeros((6, 6)) if is_reference else saved.poses[name].covariance[:6, :6]
        return saved.matrix(name), covariance

    def record(topic: str, pose: CalibratedPose) -> Expected:
        (first, first_covariance), (other, covariance) = (
            find(reference, pose.parent_frame),
            find(topic, pose.frame),
        )
        back = first[:3, :3].T
        covariance = carried(covariance, np.zeros(3), back)
        covariance += carried(first_covariance, other[:3, 3] - first[:3, 3], back)
        return np.linalg.inv(first) @ other, covariance

    return record


def tree_record(lookup: Callable[[str, str], np.ndarray]) -> Record:
    """Look sensors up in TF, given T_target_source. TF has no error bars, so it gets the run's."""
    return lambda _, pose: (lookup(pose.parent_frame, pose.frame), pose.covariance[:6, :6])
