"""What `extrinsics` and `check` share: choose a recording's sensors, and follow the ball."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from hyperfit_ros.errors import InputError
from hyperfit_ros.settings import CALIBRATION_TOPICS

if TYPE_CHECKING:
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.io.recordings import Recording

TOPICS = replace(
    CALIBRATION_TOPICS,
    default=(),
    meaning='Two or more topics or subfolders, the reference first; by default all of them.',
)


def choose_sensors(recording: Recording, topics: tuple[str, ...]) -> dict[str, str]:
    """Map the recording's name for each sensor to the user's, the reference first."""
    from hyperfit_ros.calibration.extrinsics.sightings import KINDS

    names = {recording.choose(topic): topic for topic in topics}
    if not topics:
        ranked = sorted(recording.sensors, key=lambda name: KINDS.index(recording.kind(name)))
        names = {name: name for name in ranked}
    listed = f'{recording.path} has: {", ".join(recording.sensors) or "none"}'
    if topics and len(names) < max(2, len(topics)):
        raise click.UsageError(
            f'--topics takes two or more different sensors, the reference first; {listed}'
        )
    if len(names) < 2:
        raise InputError(f'a calibration needs two or more sensors; {listed}')
    return names


def record_ball(
    recording: Recording,
    names: dict[str, str],
    radius: float | tuple[float, float],
    are_named: bool,
) -> ExtrinsicsSession:
    """Follow the ball through the recording. A sensor that was not asked for may be unreadable."""
    from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
    from hyperfit_ros.io.readings import add_reading

    session = ExtrinsicsSession([*names.values()], radius, counted=recording.is_counted([*names]))
    readable = []
    for sensor, name in names.items():
        try:
            recording.check(sensor)
            readable.append(sensor)
        except InputError as error:
            if are_named or len(names) == 2:
                raise
            session.absences[name] = str(error)
    for sensor, reading in recording.readings(readable, lambda s, t: session.wants(names[s], t)):
        add_reading(session, names[sensor], recording.kind(sensor), reading)
    return session
