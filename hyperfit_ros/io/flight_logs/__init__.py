"""The compasses of an autopilot's log, with the autopilot's own calibration undone."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path

from hyperfit_ros.calibration.magnetometer.compass import CompassLog
from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, reading_as
from hyperfit_ros.io.flight_logs.ardupilot import read_dataflash, read_telemetry
from hyperfit_ros.io.flight_logs.px4 import read_ulog

_READERS = {
    '.ulg': ('a PX4 log', read_ulog),
    '.bin': ('an ArduPilot log', read_dataflash),
    '.tlog': ('a telemetry log', read_telemetry),
}


def is_flight_log(path: Path) -> bool:
    return path.suffix.lower() in _READERS and not path.is_dir()


def read_flight_log(path: Path) -> list[CompassLog]:
    """Return every compass in a log, or raise InputError."""
    check_readable(path)
    kind, reader = _READERS[path.suffix.lower()]
    # The libraries print what they skip, which must not land in an export or in JSON.
    with reading_as(path, kind), redirect_stdout(sys.stderr):
        compasses = reader(path)
    if not compasses:
        raise InputError(f'{path}, read as {kind}, holds no compass samples')
    return compasses
