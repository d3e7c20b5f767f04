"""Time a command in a process of its own, as a user starts it."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

# A child's rusage would start from this process's peak memory; its VmHWM does not.
_HYPERFIT = """
import atexit, sys
atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))
from hyperfit_ros.cli.main import main
main()
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """At the peak, for `hyperfit` only."""
    output: str


def python(code: str, *words: object, status: int = 0, **variables: str) -> Run:
    """Run Python to its end, with byte code cached as in an installed package."""
    environment = os.environ | {'PYTHONDONTWRITEBYTECODE': ''} | variables
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, '-c', code, *map(str, words)],
        capture_output=True,
        text=True,
        env=environment,
    )
    seconds = time.perf_counter() - start
    if process.returncode != status:
        raise RuntimeError(process.stderr)
    _, _, peak = process.stderr.partition('VmHWM:')
    return Run(seconds, 1.024e-3 * int(peak.split()[0]) if peak else float('nan'), process.stdout)


def hyperfit(*words: object, rounds: int = 1, status: int = 0) -> Run:
    """Return the last of some runs, with their median time."""
    runs = [python(_HYPERFIT, *words, status=status) for _ in range(rounds)]
    return runs[-1]._replace(seconds=median(run.seconds for run in runs))
