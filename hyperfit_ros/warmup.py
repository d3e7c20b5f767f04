"""Compile or load the kernels ahead of their first use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numba.core import event

from hyperfit_ros import interrupts

MESSAGE = 'Compiling the kernels that this job needs. That takes up to half a minute, once.'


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


def warm_up(
    say: Callable[[str], None] = print, *, tracking: bool = True, shell: bool = True
) -> None:
    """Run the kernels once, by default all of them.

    `tracking` selects those of trackers, searches and fits with an origin. `shell` selects those of
    fits without one, which 2-D and 3-D points share.
    """
    with announcing(say):
        if tracking:
            _track()
        if shell:
            _fit_shells()


def _fit_shells() -> None:
    from hyperfit_ros.fitting import fit_sphere

    rng = np.random.default_rng(0)
    directions = rng.normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions + 0.01 * rng.normal(size=directions.shape)
    # Ellipsoids take the same kernel. The outliers call for the second kind of start.
    fit_sphere(np.vstack([points, rng.uniform(-2, 2, (100, 3))]))


def _track() -> None:
    from hyperfit_ros import simulation as sim
    from hyperfit_ros.tracking import Target, Tracker

    rng = np.random.default_rng(0)
    lidar = sim.Lidar(rings=16, columns=64, vertical_fov=(-6, 6), horizontal_fov=(-20, 20))
    tracker = Tracker([Target('ball', radius=0.15)])
    # The ball is acquired, followed, found again after a jump, and lost.
    for index, places in enumerate([[-0.3], [-0.3], [0.3], []]):
        scan = lidar.scan([*sim.room(), *(sim.Sphere((2, y, 0), 0.15) for y in places)], rng)
        tracker.update(scan.points, index / 10, times=scan.times, sensor_pose=lambda _: np.eye(4))
