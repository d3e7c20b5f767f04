"""What the sensors saw at one moment, read again from the recording once the clocks are known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hyperfit_ros.calibration.extrinsics import Extrinsics
from hyperfit_ros.io.cloud import Cloud
from hyperfit_ros.io.readings import Picture, Reading
from hyperfit_ros.io.recordings import Recording
from hyperfit_ros.sensors.scan import are_returns

_WINDOW = 0.25  # s or frames from a sighting to the stamp of the reading that it came from
_MOST_POINTS = 60_000


class Snapshot(NamedTuple):
    ball: np.ndarray
    """In the reference's frame."""
    picture: Picture | None
    clouds: dict[str, np.ndarray]
    """(n, 3) in the reference's frame, by sensor."""


def take_snapshots(
    result: Extrinsics, recording: Recording, names: Mapping[str, str]
) -> dict[str, Snapshot]:
    """Return a snapshot for the reference and for each camera. `names` maps topics to sensors."""
    compared = [name for name, each in result.residuals.items() if len(each.times)]
    ranging = [name for name in compared if result.checks[name].kind != 'camera']
    owners = [name for name in compared if name == result.reference or name not in ranging]
    moments = {owner: _calmest(result, owner, ranging) for owner in owners}
    stamps = {
        (owner, name): _stamp_at(result, name, result.residuals[owner].times[index])
        for owner, index in moments.items()
        for name in {owner, *ranging}
    }
    readings = _read(recording, names, stamps)
    snapshots = {}
    for owner, index in moments.items():
        own = {name: each for (of, name), each in readings.items() if of == owner}
        picture = own.get(owner)
        snapshots[owner] = Snapshot(
            result.residuals[owner].positions[index],
            picture if isinstance(picture, Picture) else None,
            {n: _placed(result, n, each) for n, each in own.items() if isinstance(each, Cloud)},
        )
    return snapshots


def _calmest(result: Extrinsics, owner: str, others: list[str]) -> int:
    """Return the owner's sighting at which the ball moves least until the others have seen it."""
    own = result.residuals[owner]
    blur = own.speeds * np.median(np.diff(own.times, prepend=own.times[0]))
    for name in others:
        theirs = result.residuals[name]
        nearest = np.searchsorted(theirs.times, own.times - 1e-3).clip(0, len(theirs.times) - 1)
        blur = blur + np.linalg.norm(theirs.positions[nearest] - own.positions, axis=1)
    return int(blur.argmin())


def _stamp_at(result: Extrinsics, name: str, time: float) -> float:
    residuals = result.residuals[name]
    return float(residuals.stamps[abs(residuals.times - time).argmin()])


def _read(
    recording: Recording, names: Mapping[str, str], stamps: dict[tuple[str, str], float]
) -> dict[tuple[str, str], Reading]:
    """Return the reading nearest to each stamp. Only those near one are decoded."""

    def near(topic: str, stamp: float) -> list[tuple[str, str]]:
        return [k for k, at in stamps.items() if k[1] == names[topic] and abs(at - stamp) < _WINDOW]

    topics = [topic for topic in names if any(names[topic] == name for _, name in stamps)]
    best: dict[tuple[str, str], tuple[float, Reading]] = {}
    for topic, reading in recording.readings(topics, lambda *which: bool(near(*which))):
        times = reading.times if isinstance(reading, Cloud) else None
        middle = reading.stamp + (float(np.mean(times.span())) if times is not None else 0.0)
        for key in near(topic, reading.stamp):
            if key not in best or abs(middle - stamps[key]) < best[key][0]:
                best[key] = abs(middle - stamps[key]), reading
    return {key: reading for key, (_, reading) in best.items()}


def _placed(result: Extrinsics, name: str, cloud: Cloud) -> np.ndarray:
    points = cloud.points.reshape(-1, 3)
    points = points[are_returns(points)]
    points = points[np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]]
    matrix = result.matrix(name)
    return points / (result.checks[name].depth_scale or 1.0) @ matrix[:3, :3].T + matrix[:3, 3]
