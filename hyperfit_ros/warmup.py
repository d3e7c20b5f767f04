"""Compile or load the kernels ahead of their first use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numba.core import event

from hyperfit_ros import interrupts

MESSAGE = 'Compiling the numerical kernels. This takes up to a minute, and only the first time.'


class _Announcer(event.Listener):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say: Callable[[str], None] | None = say

    def on_start(self, _: event.Event) -> None:
        if self._say:
            self._say(MESSAGE)
        self._say = None

    def on_end(self, _: event.Event) -> None:
        pass


class _CompilerPasses(event.Listener):
    """Numba takes its lock for each pass, and between two passes it is safe to raise."""

    def on_start(self, _: event.Event) -> None:
        interrupts.enter_compiler()

    def on_end(self, _: event.Event) -> None:
        interrupts.leave_compiler()


@contextmanager
def announcing(say: Callable[[str], None]) -> Iterator[None]:
    """Call `say` once if a kernel has to be compiled within the block, and not just loaded.

    The block also lets `interrupts.interrupt` stop a compilation.
    """
    with (
        event.install_listener('numba:compile', _Announcer(say)),
        event.install_listener('numba:compiler_lock', _CompilerPasses()),
    ):
        yield


def warm_up(say: Callable[[str], None] = print, *, tracking: bool = True) -> None:
    """Run every kernel once. Without `tracking`, run only those of the fits."""
    with announcing(say):
        _fit()
        if tracking:
            _track()


def _fit() -> None:
    from hyperfit_ros.fitting import fit_ellipsoid, fit_sphere

    rng = np.random.default_rng(0)
    directions = rng.normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions + 0.01 * rng.normal(size=directions.shape)
    fit_sphere(points)
    fit_ellipsoid(points * (1, 2, 3))


def _track() -> None:
    from hyperfit_ros import simulation as sim
    from hyperfit_ros.tracking import Target, Tracker

    rng = np.random.default_rng(0)
    ball, egg = sim.Sphere((3, -0.5, 0), 0.15), sim.Ellipsoid((3, 0.5, 0), (0.2, 0.25, 0.3))
    lidar = sim.Lidar(columns=256, horizontal_fov=(-45, 45), range_noise=0.005)
    tracker = Tracker([Target('ball', radius=0.15), Target('egg', semi_axis_range=(0.18, 0.35))])
    # Acquire both, follow them, and lose them.
    for stamp, targets in enumerate([[ball, egg], [ball, egg], []]):
        scan = lidar.scan([*sim.room(), *targets], rng)
        tracker.update(scan.points, stamp / 10, times=scan.times)
