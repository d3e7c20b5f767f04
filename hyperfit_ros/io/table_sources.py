"""The lines of a table, from text in any common encoding, a spreadsheet or a stream of records."""

from __future__ import annotations

import gzip
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, reading_as
from hyperfit_ros.limits import MAX_CLOUD_POINTS, MAX_FILE_BYTES

MAX_ROWS = MAX_CLOUD_POINTS
# Room for titles and headers above the rows.
_SPARE_LINES = 1000
_MAX_FIELDS = 1000
_HEAD_BYTES, _CHUNK_BYTES = 1 << 16, 1 << 22
# Latin-1 decodes any bytes, so that a serial port's noise spoils only its own line.
_ENCODINGS = ['utf_8', 'utf_16', 'utf_16_le', 'utf_16_be', 'latin_1']
# What a serial monitor puts before each line, such as "12:00:00.000 -> " or "[12:00:00] ".
_CLOCK = r'(?:[\d/-]+[ T])?\d\d?:\d\d:\d\d(?:[.,:]\d+)?'
_MONITOR_STAMP = re.compile(
    rf"""^(")?[ ]*(?:
        \[{_CLOCK}\]\s*(?:-?>)? | {_CLOCK}\s*-?> | {_CLOCK}[ ]+(?=[-+]?[\d.]+[,;][^ ]*[,;])
        | (?:[IWD][ ]|\[\s*(?:INFO|WARN|DEBUG)\]\s*)[\[(][\d.]+[\])]  # a logger's level and time
    )[ ]*""",
    re.VERBOSE,
)
_TERMINAL_CODE = re.compile(r'\x1b\[[\d;?]*[A-Za-z]')
_FOREIGN = {
    b'<': 'an XML file, such as VTK or a web page',
    b'PK\x03\x04': 'a ZIP archive or an office document; a spreadsheet must be .xlsx',
    b'\xd0\xcf\x11\xe0': 'an old office document; save it as .xlsx or .csv',
    b'# vtk DataFile': 'a VTK file',
    b'%PDF': 'a PDF file',
    b'MATLAB': 'a MATLAB file',
    b'\x89HDF': 'an HDF5 file',
}

_log = logging.getLogger(__name__)


def is_array(path: Path) -> bool:
    return path.suffix.lower() == '.npy'


@contextmanager
def lines_of(path: Path) -> Iterator[Iterator[str]]:
    """Give a table's lines, each with its end. Records and sheets come as tab-separated text."""
    check_readable(path)
    with ExitStack() as stack:
        if path.suffix.lower() in ('.xlsx', '.xlsm'):
            yield stack.enter_context(closing(_sheet_lines(path)))
            return
        file: Any = stack.enter_context(
            (gzip.open if path.suffix.lower() == '.gz' else open)(path, 'rb')
        )
        with reading_as(path, 'a table'):
            head = file.read(_HEAD_BYTES)
            _check_size(head, file)
            file.seek(0)
        text = stack.enter_context(io.TextIOWrapper(file, _encoding(path, head), 'replace'))
        lines = map(_without_colours, text)
        first = [next(lines, '').lstrip('\ufeff'), *islice(lines, _SPARE_LINES)]
        yield _as_rows(path, first, chain(first, lines))


def _check_size(head: bytes, file: Any) -> None:
    """Count the lines as bytes, which takes a fiftieth of the time that reading them would."""
    size = rows = 0
    for chunk in chain([head], iter(partial(file.read, _CHUNK_BYTES), b'')):
        size += len(chunk)
        rows += chunk.count(b'\n')
        if len(head) == _HEAD_BYTES and (b'\n\n' in head or b'\n\r\n' in head):
            rows -= chunk.count(b'\n\n') + chunk.count(b'\n\r\n')
        if size > MAX_FILE_BYTES or rows > MAX_ROWS + _SPARE_LINES:
            raise InputError(
                f'it is over the limit of {MAX_ROWS:,} rows or {MAX_FILE_BYTES:,} bytes'
            )


def _encoding(path: Path, head: bytes) -> str:
    for start, kind in _FOREIGN.items():
        if head.startswith(start):
            raise InputError(f'{path} is not a table: it is {kind}')
    if head.isascii() and b'\0' not in head:  # rosdep cannot install the library below
        return 'utf-8'
    with reading_as(path, 'text'):
        from charset_normalizer import from_bytes

        match: Any = from_bytes(head, cp_isolation=_ENCODINGS, threshold=float('inf')).best()
        return match.encoding


def _without_colours(line: str) -> str:
    return _TERMINAL_CODE.sub('', line) if '\x1b' in line else line


def _as_rows(path: Path, first: list[str], lines: Iterator[str]) -> Iterator[str]:
    start = ''.join(first).lstrip()
    if start.count('\0') > len(start) / 20:
        raise InputError(f'{path} is not a table: it holds binary data')
    records = sum(line.lstrip().startswith('{') for line in first)
    if re.match(r'\[?\s*\{\s*"', start) or records > len(first) / 2:
        return _record_lines(path, 'JSON', _json_records(path, start, lines))
    if re.search(r'^\w+:\s*$', start, re.M) and re.search(r'^---\s*$', start, re.M):
        return _record_lines(path, 'YAML', _yaml_records(path, lines))
    if any(map(_MONITOR_STAMP.match, first)):
        return (_MONITOR_STAMP.sub(r'\1', line, count=1) for line in lines)
    return lines


def _sheet_lines(path: Path) -> Any:
    with reading_as(path, 'a spreadsheet'):
        from openpyxl import load_workbook

        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            if len(book.worksheets) > 1:
                _log.warning('%s has several sheets; %r is read', path, book.active.title)
            yield from map(_line, book.active.iter_rows(values_only=True))


def _json_records(path: Path, start: str, lines: Iterator[str]) -> Iterator[Any]:
    if start.startswith('['):
        yield from json.loads(''.join(lines))
    else:
        yield from _parsed(path, filter(str.strip, lines), json.loads)


def _yaml_records(path: Path, lines: Iterator[str]) -> Iterator[Any]:
    """Read what `ros2 topic echo` prints. The base loader leaves each value as its text."""
    import yaml

    groups = groupby(lines, lambda line: line.startswith('---'))
    documents = (''.join(group) for is_rule, group in groups if not is_rule)
    return _parsed(path, filter(str.strip, documents), partial(yaml.load, Loader=yaml.CBaseLoader))


def _parsed(path: Path, texts: Iterable[str], parse: Any) -> Iterator[Any]:
    """Parse each record by itself, so that one that was cut short costs no other."""
    broken = 0
    for text in texts:
        try:
            record = parse(text)
        except Exception:
            record = None
        if isinstance(record, dict):
            yield record
        else:
            broken += 1
    if broken:
        _log.warning('%s: left out %d record(s) that cannot be read', path, broken)


def _record_lines(path: Path, kind: str, records: Iterator[Any]) -> Iterator[str]:
    with reading_as(path, kind):
        rows = (dict(islice(_fields(record), _MAX_FIELDS)) for record in records)
        head = list(islice(rows, _SPARE_LINES))
        names = list(dict.fromkeys(chain.from_iterable(head)))[:_MAX_FIELDS]
        yield _line(names)
        yield from (_line(map(row.get, names)) for row in chain(head, rows))


def _fields(value: Any, name: str = '') -> Iterator[tuple[str, Any]]:
    """Flatten a record into names such as `magnetic_field.x` and `mag[0]`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f'{name}.{key}' if name else str(key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(item, f'{name}[{index}]')
    else:
        yield name, value


def _line(cells: Iterable[Any]) -> str:
    return '\t'.join('' if cell is None else ' '.join(str(cell).split()) for cell in cells) + '\n'
