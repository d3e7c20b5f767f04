"""Keep compiled kernels on disk between runs.

This is Numba's cache with four changes. A change to any kernel's source renews all kernels, a
damaged file counts as missing, a folder that cannot be written costs only time, and loading does
not set up the compiler.
"""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import pickle
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent
_IMPORTS_JIT = re.compile(
    rb'(?:from|import) (?:hyperfit_ros)?\.+jit\b'
    rb'|from (?:hyperfit_ros|\.+) import (?:\([^)]*|.*)\bjit\b'
)

_log = logging.getLogger(__name__)


def keep_on_disk(dispatcher: Any) -> None:
    """Make a function from `numba.njit` load its machine code from the cache, and save it there."""
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = _KernelCache(dispatcher.py_func)  # What `cache=True` would set.


def source_digest(package: Path) -> str:
    """Return a digest of `jit.py` and of every file in a package that imports it.

    Numba checks only a kernel's own file, and would keep old copies of the kernels that it calls.
    """
    options = numba.__version__, numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
    digest = hashlib.sha256(repr(options).encode())
    for path in sorted(package.rglob('*.py')):
        source = path.read_bytes()
        if path.name in ('jit.py', 'kernel_compiler.py') or (
            b'jit' in source and _IMPORTS_JIT.search(source)
        ):
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def _folder() -> str:
    home = os.environ.get('NUMBA_CACHE_DIR') or os.environ.get('XDG_CACHE_HOME') or '~/.cache'
    return os.path.join(os.path.expanduser(home), 'hyperfit_ros', source_digest(_PACKAGE))


@cache  # so that each cause is given once, and not for every kernel
def _warn_not_saved(cause: str) -> None:
    _log.warning(
        'the compiled kernels cannot be saved in %s (%s), so the next start compiles them again; '
        'set NUMBA_CACHE_DIR to a folder that can be written',
        _folder(),
        cause,
    )


class _Locator:
    """Tells Numba where one kernel's files lie. The folder is only written to when saving."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._py_file = inspect.getfile(function)  # Numba names this file in its warnings.

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> _Locator:
        return cls(function)

    def get_cache_path(self) -> str:
        return os.path.join(_folder(), self._function.__module__)

    def ensure_cache_path(self) -> None:
        os.makedirs(self.get_cache_path(), exist_ok=True)

    def get_source_stamp(self) -> bytes:
        return hashlib.sha256(Path(self._py_file).read_bytes()).digest()

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


class _CheckedFiles:
    """Numba's index (.nbi) and data (.nbc) files for one kernel, with a checksum in each entry.

    Loading damaged machine code would crash the process, so it must be noticed beforehand.
    """

    def __init__(self, files: Any) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        try:
            checksum, payload = self._files.load(key)
            if hashlib.sha256(payload).digest() != checksum:
                return None
            saved_key, code = pickle.loads(payload)
        except Exception:  # There is no entry, or its bytes are damaged, which can raise anything.
            return None
        # After a save that failed halfway, the index can point to another signature's code.
        return code if saved_key == key else None

    def save(self, key: Any, code: Any) -> None:
        payload = dumps((key, code))
        entry = hashlib.sha256(payload).digest(), payload
        try:
            self._files.save(key, entry)
        except Exception:  # Saving reads the index first. Replace it, in case it is damaged.
            self.flush()
            self._files.save(key, entry)

    def flush(self) -> None:
        self._files.flush()


class _LocatedResults(CompileResultCacheImpl):
    _locator_classes: Any = [_Locator]


class _KernelCache(FunctionCache):
    _impl_class = _LocatedResults

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that its compiler needs, which takes longer than most jobs.
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _warn_not_saved(error.strerror)
