"""Solve in a process of its own. In a thread, the solver would hold up the messages.

Run as a module, this is that process: it answers pickled requests until its input closes, so it
never outlives the node.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings, calibrate_extrinsics
from hyperfit_ros.errors import FitError

_REST = 2.0  # times a solve's length before the next, which leaves the robot most of a core
_NICENESS = 10

Outcome = Extrinsics | FitError


class BackgroundSolver:
    """Takes one request at a time."""

    def __init__(self) -> None:
        self._waiter = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._pending: Future[Outcome] | None = None
        self._rest_until = 0.0

    @property
    def is_ready(self) -> bool:
        return self._pending is None and time.monotonic() > self._rest_until

    def submit(self, seen: Mapping[str, Sightings], radius: float | None) -> None:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, '-m', __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, 'PYTHONPATH': os.pathsep.join(sys.path), 'OMP_NUM_THREADS': '1'},
                start_new_session=True,  # so that Ctrl-C reaches only the node
            )
        self._pending = self._waiter.submit(self._ask, self._process, (dict(seen), radius))

    def collect(self) -> Outcome | None:
        """Return the answer to the last request, once."""
        if self._pending is None or not self._pending.done():
            return None
        outcome, self._pending = self._pending.result(), None
        return outcome

    def discard(self) -> None:
        """Drop the answer to the last request."""
        self._pending, self._rest_until = None, 0.0

    def shutdown(self) -> None:
        if self._process:
            self._process.kill()
        self._waiter.shutdown()
        if self._process:
            self._process.communicate()

    def _ask(self, process: subprocess.Popen[bytes], request: object) -> Outcome:
        assert process.stdin and process.stdout
        start = time.monotonic()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return FitError('the solver ended without an answer, and is started again')
        finally:
            self._rest_until = time.monotonic() + _REST * (time.monotonic() - start)


def _serve() -> None:
    os.nice(_NICENESS)
    outcome: Outcome
    while True:
        try:
            outcome = calibrate_extrinsics(*pickle.load(sys.stdin.buffer))
        except FitError as refusal:
            outcome = refusal
        except (EOFError, pickle.UnpicklingError):
            return
        pickle.dump(outcome, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == '__main__':
    _serve()
