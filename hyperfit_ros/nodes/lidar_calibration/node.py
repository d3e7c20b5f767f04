"""Find the poses and clock offsets between LIDARs while a ball is moved in front of them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings, calibrate_extrinsics
from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.errors import FitError
from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.io.cloud import view_cloud
from hyperfit_ros.nodes.common.diagnostics import OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer, trigger
from hyperfit_ros.nodes.common.markers import MarkerPublisher
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.common.storage import calibration_path
from hyperfit_ros.nodes.common.subscriptions import CloudInput
from hyperfit_ros.nodes.lidar_calibration import drawing
from hyperfit_ros.nodes.lidar_calibration.settings import SETTINGS
from hyperfit_ros.warmup import warm_up

_QUEUE = 50  # clouds per topic. Every one counts here, and they wait while `~/save` solves.
_REFRESH = 0.5  # s between looks at the solver, and between drawings
# After a solve, pause for this many times its length: it shares the interpreter with the clouds.
_SOLVER_REST = 4.0
# Beyond these, moving the ball for longer gains less than a real sensor's own errors cost.
_GOOD_TRANSLATION, _GOOD_ROTATION = 0.002, np.radians(0.05)


class LidarCalibrationNode(ConfigurableNode):
    """Collects from start-up on, and solves in a second thread to report progress."""

    def __init__(self, **options: Any) -> None:
        super().__init__('lidar_calibration', **options)
        self._solver = ThreadPoolExecutor(1)
        self._settings = parameters = Parameters(self, SETTINGS)
        topics = parameters['topics'] or []
        self._radius = parameters['radius'] or parameters['radius_range']
        if len(topics) < 2 or bool(parameters['radius']) == bool(parameters['radius_range']):
            raise ValueError(
                'set topics to two or more cloud topics, and one of radius and radius_range'
                + (f'; {parameters.unknown()}' if parameters.unknown() else '')
            )
        self._path = calibration_path(self, parameters['calibration_file'])
        warm_up(self.get_logger().info, shell=False)

        reliability = parameters['reliability']
        self._inputs = [
            CloudInput(self, topic, partial(self._on_cloud, index), reliability, _QUEUE, False)
            for index, topic in enumerate(topics)
        ]
        self._topics = [source.topic for source in self._inputs]
        self._restart()
        self._markers = MarkerPublisher(self)
        Diagnostics(self, self._statuses)
        steady_timer(self, _REFRESH, self._refresh)
        trigger(self, '~/start', self._restart)
        trigger(self, '~/reset', self._restart)
        trigger(self, '~/save', self._save)
        self.get_logger().info(f'Move the ball where {", ".join(self._topics)} all see it.')

    def destroy_node(self) -> None:
        self._solver.shutdown()
        super().destroy_node()

    def _restart(self) -> str:
        self._session = ExtrinsicsSession(self._topics, self._radius)
        self._result: Extrinsics | None = None
        self._progress = 'collecting'
        self._solving: Future[tuple[Extrinsics | FitError, float]] | None = None
        self._next_solve, self._fresh = 0.0, False
        return 'Began a new run. The saved file is unchanged.'

    def _save(self) -> str:
        result = self._session.solve()
        extrinsics_file.save(self._path, result)
        return f'Saved {self._path}\n{result.describe()}'

    def _on_cloud(self, index: int, message: PointCloud2) -> None:
        points, times, stamp, frame = cloud = view_cloud(message)
        self._session.add(
            self._topics[index], points, stamp, times=times, rings=cloud.rings, frame=frame
        )
        self._fresh = True

    def _refresh(self) -> None:
        if self._solving and self._solving.done():
            (outcome, self._next_solve), self._solving = self._solving.result(), None
            self._show(outcome)
        if self._fresh and not self._solving and time.monotonic() > self._next_solve:
            seen, self._fresh = self._session.sightings(), False
            self._solving = self._solver.submit(_solve, seen, self._session.nominal_radius)
        frame = self._session.recorders[self._topics[0]].frame
        if frame and self._markers.wanted:
            text = self._progress.replace(': ', ':\n')
            drawn = drawing.draw(self._session.sightings(), self._result, text)
            self._markers.publish(Header(frame_id=frame), drawn)

    def _show(self, outcome: Extrinsics | FitError) -> None:
        if isinstance(outcome, FitError):
            self._result, self._progress = None, f'not yet: {outcome}'
            return
        shift, turn, _ = np.max([deviations(p.covariance) for p in outcome.poses.values()], axis=0)
        good = shift < _GOOD_TRANSLATION and turn < _GOOD_ROTATION
        verdict = 'good enough, call ~/save' if good else 'usable, and a wider path improves it'
        self._result = outcome
        self._progress = f'{verdict}: +- {1e3 * shift:.1f} mm, +- {np.degrees(turn):.3f} deg'

    def _statuses(self) -> Iterator[Status]:
        result = self._result
        level = OK if self._progress.startswith('good') else WARN
        yield Status('calibration', level, self._progress, _values(result) if result else {})
        if result and result.warnings:
            yield Status('sensor check', WARN, ' '.join(result.warnings))
        for source, (topic, recorder) in zip(
            self._inputs, self._session.recorders.items(), strict=True
        ):
            yield source.status()
            values = {'clouds': recorder.clouds, 'sightings': len(recorder)}
            message = 'tracking' if recorder.tracking else f'searching: {recorder.reason}'
            yield Status(f'ball in {topic}', OK if recorder.tracking else WARN, message, values)
        yield from self._settings.statuses()


def _solve(
    seen: Mapping[str, Sightings], radius: float | None
) -> tuple[Extrinsics | FitError, float]:
    """Return the result or the refusal, and when the next solve may begin."""
    start = time.monotonic()
    outcome: Extrinsics | FitError
    try:
        outcome = calibrate_extrinsics(seen, radius)
    except FitError as refusal:
        outcome = refusal
    end = time.monotonic()
    return outcome, end + _SOLVER_REST * (end - start)


def _values(result: Extrinsics) -> dict[str, Any]:
    values: dict[str, Any] = {'radius': result.radius}
    for name, pose in result.poses.items():
        values[f'{name} origin'] = pose.urdf_origin
        values[f'{name} time_offset'] = (
            'unobserved' if pose.time_offset is None else f'{pose.time_offset:.6f}'
        )
        values[f'{name} held_out_residual'] = pose.held_out_residual
    return values | {f'{name} check': check.describe() for name, check in result.checks.items()}


def main() -> None:
    run(LidarCalibrationNode)


if __name__ == '__main__':
    main()
