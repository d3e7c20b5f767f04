"""Make Ctrl-C stop the program even while Numba compiles.

Python raises KeyboardInterrupt wherever the main thread happens to be. In the compiler that is
often a destructor or a callback from LLVM, where exceptions are printed and then dropped. So the
interrupt is recorded, and raised between two of the compiler's passes.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _State(threading.local):
    """Signal handlers run in the main thread, so no other thread ever sees a request."""

    requested = False
    compiler_depth = 0


_state = _State()


def interrupt(*_: object) -> None:
    """Raise KeyboardInterrupt now, or when the compiler next allows it. Serves as a handler."""
    _state.requested = True
    if not _state.compiler_depth:
        raise KeyboardInterrupt


def enter_compiler() -> None:
    """Note that a compiler pass begins, unless an interrupt is due. Passes can be nested."""
    _raise_if_requested()
    _state.compiler_depth += 1


def leave_compiler() -> None:
    """Note that a compiler pass has ended, and raise an interrupt that came during it."""
    _state.compiler_depth -= 1
    _raise_if_requested()


def _raise_if_requested() -> None:
    if _state.requested:
        raise KeyboardInterrupt


@contextmanager
def handling_ctrl_c() -> Iterator[None]:
    """Let `interrupt` handle SIGINT within the block, if Python's own handler would have."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
        _raise_if_requested()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _state.requested = False
