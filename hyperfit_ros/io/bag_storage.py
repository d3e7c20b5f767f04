"""Opening the files of a bag, also when the recorder did not get to close them."""

from __future__ import annotations

import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinition, MessageDefinitionFormat

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import reading_as

_log = logging.getLogger(__name__)

_ZSTD_START = b'\x28\xb5\x2f\xfd'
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

    files = [*path.glob('*.mcap'), *path.glob('*.db3')]
    files += [file for file in path.glob('*.zstd') if file.with_suffix('') not in files]
    if not files:
        raise InputError(f'{path} is not a readable bag: it holds no .mcap or .db3 file')
    files = _as_listed(path, sorted(files, key=_split_number))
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


def _as_listed(folder: Path, files: list[Path]) -> list[Path]:
    """Keep to the files that the metadata lists. Its topics are not trusted: they can differ."""
    try:
        metadata = yaml.safe_load((folder / 'metadata.yaml').read_bytes())
        listed = metadata['rosbag2_bagfile_information']['relative_file_paths']
        names = [Path(name).name.removesuffix('.zstd') for name in listed]
    except FileNotFoundError:
        return files
    except Exception as error:
        _log.warning('%s is damaged, so all its files are read: %s', folder, error)
        return files
    present = {file.name.removesuffix('.zstd'): file for file in files}
    if missing := [name for name in names if name not in present]:
        _log.warning('%s is damaged: it lacks %s', folder, ', '.join(missing))
    return files if missing or not names else [present[name] for name in names]


def unpacked(data: bytes) -> bytes:
    """Return a ROS 2 message's bytes, which a recorder may have compressed one by one."""
    if data[:4] != _ZSTD_START:
        return data
    import zstandard

    return zstandard.decompress(data)


def _decompressed(path: Path, stack: ExitStack) -> Path:
    import zstandard

    target = Path(stack.enter_context(TemporaryDirectory()), path.stem)
    with reading_as(path, 'zstd'), path.open('rb') as source, target.open('wb') as file:
        zstandard.ZstdDecompressor().copy_stream(source, file)
    return target


def _split_number(path: Path) -> list[str]:
    """A key that sorts name_2 before name_10."""
    return [part.zfill(20) for part in re.split(r'(\d+)', path.name)]


def _open_file(path: Path, stack: ExitStack) -> Any:
    path = _decompressed(path, stack) if path.suffix.lower() == '.zstd' else path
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
        if suffix == '.db3' and isinstance(error, KeyError):
            return _SqliteScan(path, stack)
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
            described = schema.name, schema.encoding, schema.data.decode(errors='replace')
            self.connections.append(_connection(self, key, topic, *described, counts[key]))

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


class _SqliteScan:
    """Reads a SQLite bag in which some type's definition has an encoding that rosbags refuses."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        address = f'{path.resolve().as_uri()}?immutable=1'
        self._database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        topics = """
            SELECT id, name, type, (SELECT count(*) FROM messages WHERE topic_id = topics.id)
            FROM topics"""
        texts = """
            SELECT topic_type, encoding, encoded_message_definition FROM message_definitions
            WHERE encoding IN ('ros2msg', 'ros2idl')"""
        with reading_as(path, 'a bag'):
            known = {kind: rest for kind, *rest in self._database.execute(texts)}
            self.connections = [
                _connection(self, key, topic, kind, encoding, text, count)
                for key, topic, kind, count in self._database.execute(topics)
                for encoding, text in [known.get(kind, ('', ''))]
            ]

    def messages(
        self, connections: Sequence[Connection]
    ) -> Iterator[tuple[Connection, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        marks = ', '.join('?' * len(wanted))
        query = f'SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({marks})'
        for key, time, data in self._database.execute(f'{query} ORDER BY timestamp', [*wanted]):
            yield wanted[key], time, data


def _connection(
    owner: Any, key: int, topic: str, kind: str, encoding: str, text: str, count: int
) -> Connection:
    definition = MessageDefinition(MessageDefinitionFormat[encoding[4:].upper() or 'NONE'], text)
    extension: Any = None
    return Connection(key, topic, kind, definition, '', count, extension, owner)
