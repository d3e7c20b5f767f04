"""Opening the files of a bag, also when the recorder did not get to close them."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinition, MessageDefinitionFormat

from hyperfit_ros.errors import InputError

_log = logging.getLogger(__name__)

_REPAIRS = {
    '.bag': 'If the recording was cut short, `rosbag reindex` repairs it.',
    '.db3': 'If the file was cut short, the `.recover` command of sqlite3 saves what it holds.',
}

# On damaged bytes the readers raise whatever their parsing runs into, hence `except Exception`.


def open_storage(path: Path, stack: ExitStack) -> list[Any]:
    """Return readers, each with `connections` and `messages(connections)`, in recording order."""
    if not path.exists():
        raise InputError(f'{path} does not exist')
    if not path.is_dir():
        return [_open_file(path, stack)]

    trouble = 'it holds no .mcap or .db3 file'
    files = sorted([*path.glob('*.mcap'), *path.glob('*.db3')], key=_split_number)
    if (path / 'metadata.yaml').exists():
        try:
            return [stack.enter_context(rosbag2.Reader(path))]
        except Exception as error:
            trouble = str(error)
            if files:
                _log.warning('%s is damaged, so its files are read one by one: %s', path, error)
    if not files:
        raise InputError(f'{path} is not a readable bag: {trouble}')
    readers, errors = [], []
    for file in files:
        try:
            readers.append(_open_file(file, stack))
        except InputError as error:
            errors.append(error)
    if not readers:
        raise errors[0]
    for skipped in errors:
        _log.warning('%s That file is left out.', skipped)
    return readers


def _split_number(path: Path) -> list[str]:
    """A key that sorts name_2 before name_10."""
    return [part.zfill(20) for part in re.split(r'(\d+)', path.name)]


def _open_file(path: Path, stack: ExitStack) -> Any:
    suffix = path.suffix.lower()
    if suffix not in ('.bag', '.mcap', '.db3'):
        raise InputError(f'{path} is not a bag: expected a folder, or a .mcap, .db3 or .bag file')
    journal = path.with_name(f'{path.name}-wal')
    if journal.exists() and journal.stat().st_size:
        _log.warning('%s was not closed; its last messages are in %s, unread', path, journal.name)
    try:
        return stack.enter_context((rosbag1 if suffix == '.bag' else rosbag2).Reader(path))
    except Exception as error:
        if suffix == '.mcap' and (scan := _McapScan(path)).connections:
            return scan
        cause = str(error).rstrip('.')
        raise InputError(
            f'cannot read {path}: {cause}. {_REPAIRS.get(suffix, "")}'.strip()
        ) from error


class _McapScan:
    """Reads an MCAP file from the front, for lack of the index at its end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        schemas, channels = {}, {}
        counts: Counter[int] = Counter()
        with suppress(Exception):  # `messages` meets the same end, and its caller reports it
            for kind, record in self._records():
                if kind == 'Schema' and record.encoding in ('ros2msg', 'ros2idl', ''):
                    schemas[record.id] = record
                elif kind == 'Channel' and record.schema_id in schemas:
                    channels[record.id] = record.topic, schemas[record.schema_id]
                elif kind == 'Message':
                    counts[record.channel_id] += 1
        self.connections = []
        for key, (topic, schema) in channels.items():
            form = MessageDefinitionFormat[schema.encoding[4:].upper() or 'NONE']
            definition = MessageDefinition(form, schema.data.decode(errors='replace'))
            extension: Any = None
            self.connections.append(
                Connection(key, topic, schema.name, definition, '', counts[key], extension, self)
            )

    def messages(
        self, connections: Sequence[Connection]
    ) -> Iterator[tuple[Connection, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        for kind, record in self._records():
            if kind == 'Message' and record.channel_id in wanted:
                yield wanted[record.channel_id], record.log_time, record.data

    def _records(self) -> Iterator[tuple[str, Any]]:
        from mcap.stream_reader import StreamReader

        with self._path.open('rb') as file:
            for record in StreamReader(file).records:
                yield type(record).__name__, record
