"""The messages of an ArduPilot on-board log, as columns.

pymavlink finds the messages and their formats. Decoding them one by one would take most of a
calibration's time, so NumPy decodes all of a kind at once.
"""

from __future__ import annotations

import re
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hyperfit_ros.errors import InputError

Table = dict[str, np.ndarray]

_MESSAGE_START, _HEADER_BYTES = b'\xa3\x95', 3


def read_tables(path: Path, *kinds: str) -> dict[str, Table]:
    """Return the columns of those of these kinds of message that the log holds."""
    from pymavlink.DFReader import DFReader_binary

    class Index(DFReader_binary):
        def init_clock(self) -> None:
            """Spare the search for GPS time, which decodes the whole of a log without."""

    data = np.memmap(path, np.uint8, 'r')
    if _MESSAGE_START not in data[:1024].tobytes():
        raise InputError('it does not start like one')
    tables = {}
    with closing(Index(str(path))) as index:
        for form in (form for form in index.formats.values() if form.name in kinds):
            starts = np.array(index.offsets[form.type], int)
            starts = starts[starts + form.len <= len(data)]  # the last may be cut short
            if len(starts):
                bodies = sliding_window_view(data, form.len)[starts, _HEADER_BYTES:]
                tables[form.name] = _decoded(bodies, form)
    return tables


def _decoded(bodies: np.ndarray, form: Any) -> Table:
    """Decode messages, one in each row of bytes, by a format of pymavlink's."""
    codes = re.findall(r'(\d*)(\w)', form.msg_struct)
    dtype = np.dtype([('', f'S{size}' if code == 's' else f'<{code}') for size, code in codes])
    records = np.ascontiguousarray(bodies).view(dtype).reshape(len(bodies))
    return {
        name: records[field] if factor is None else records[field] * factor
        for name, field, factor in zip(
            form.columns, dtype.names or (), form.msg_mults, strict=False
        )
    }
