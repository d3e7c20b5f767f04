"""Versioned YAML files that hold one calibration each."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, replacing

VERSION = 1
# A LIDAR model of 256 rings can take 1.8 MB, and YAML parses at about a megabyte in ten seconds.
_MAX_BYTES = 2 * 1024**2


def plain(value: Any) -> Any:
    """Turn arrays, NumPy scalars and tuples into the types that YAML and JSON write."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def save(path: str | Path, kind: str, payload: Mapping[str, Any]) -> None:
    """Write `payload` below its kind and version. An interrupted save leaves the old file."""
    document = {'kind': kind, 'version': VERSION, **plain(payload)}
    with replacing(path) as file:
        yaml.safe_dump(
            document, file, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
        )


def read_yaml(path: str | Path) -> Any:
    """Return what a small YAML file holds, or raise InputError."""
    path = Path(path).expanduser()
    check_readable(path, _MAX_BYTES)
    try:
        return yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f'{path} is not valid YAML: {" ".join(str(error).split())}') from error


def load(path: str | Path, kind: str) -> dict[str, Any]:
    """Return the payload of a file of this kind, or raise InputError."""
    document = read_yaml(path)
    if not isinstance(document, dict) or 'kind' not in document:
        raise InputError(f'{path} is not a calibration file: it has no "kind"')
    found, version = document.pop('kind'), document.pop('version', None)
    if found != kind:
        raise InputError(f'{path} is of kind {found!r}; expected {kind!r}')
    if version != VERSION:
        raise InputError(f'{path} has version {version!r}; this release reads version {VERSION}')
    return document
