"""Find the poses and clock offsets in a rig while a ball is moved in front of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from std_msgs.msg import Header

from hyperfit_ros.calibration.extrinsics import Extrinsics, Sightings, calibrate_extrinsics
from hyperfit_ros.calibration.extrinsics.check import Verdict, check_extrinsics, tree_record
from hyperfit_ros.calibration.extrinsics.observability import deviations
from hyperfit_ros.calibration.extrinsics.session import ExtrinsicsSession
from hyperfit_ros.errors import FitError
from hyperfit_ros.io import extrinsics_file
from hyperfit_ros.io.joints import with_joints
from hyperfit_ros.io.readings import Reading, add_reading
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import steady_timer, trigger
from hyperfit_ros.nodes.common.markers import MarkerPublisher
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.common.storage import calibration_path
from hyperfit_ros.nodes.lidar_calibration import drawing
from hyperfit_ros.nodes.lidar_calibration.inputs import SensorInput
from hyperfit_ros.nodes.lidar_calibration.live_tree import LiveTree
from hyperfit_ros.nodes.lidar_calibration.settings import SETTINGS
from hyperfit_ros.nodes.lidar_calibration.solver import BackgroundSolver
from hyperfit_ros.warmup import warm_up

_REFRESH = 0.5  # s between looks at the solver, and between drawings
_ADVICE_PERIOD = 8.0  # s between lines of guidance in the log; it takes that long to follow one
# Beyond these, moving the ball for longer gains less than a real sensor's own errors cost.
_GOOD_TRANSLATION, _GOOD_ROTATION = 0.005, np.radians(0.1)


class LidarCalibrationNode(ConfigurableNode):
    """Collects from start-up on, and solves in a second process to report progress."""

    def __init__(self, **options: Any) -> None:
        super().__init__('lidar_calibration', **options)
        self._solver = BackgroundSolver()
        self._settings = parameters = Parameters(self, SETTINGS)
        topics = parameters['topics'] or []
        self._radius = parameters['radius'] or parameters['radius_range']
        if len(topics) < 2 or bool(parameters['radius']) == bool(parameters['radius_range']):
            raise ValueError(
                'set topics to two or more topics, and one of radius and radius_range'
                + (f'; {parameters.unknown()}' if parameters.unknown() else '')
            )
        self._path = calibration_path(self, parameters['calibration_file'])
        warm_up(self.get_logger().info, shell=False)

        self._inputs = [
            SensorInput(self, topic, self._wants, self._on_reading, parameters['reliability'])
            for topic in topics
        ]
        self._topics = [source.topic for source in self._inputs]
        self._tree = LiveTree(self)
        self._restart()
        self._markers = MarkerPublisher(self)
        Diagnostics(self, self._statuses)
        steady_timer(self, _REFRESH, self._refresh)
        trigger(self, '~/start', self._restart)
        trigger(self, '~/reset', self._restart)
        trigger(self, '~/save', self._save)
        self.get_logger().info(f'Move the ball where {", ".join(self._topics)} see it.')

    def destroy_node(self) -> None:
        self._solver.shutdown()
        super().destroy_node()

    def _restart(self) -> str:
        self._session = ExtrinsicsSession(self._topics, self._radius)
        self._result: Extrinsics | None = None
        self._verdicts: dict[str, Verdict] = {}
        self._progress = 'collecting'
        self._seen: dict[str, Sightings] = {}
        self._fresh = False
        self._solver.discard()
        for source in self._inputs:
            source.readings = 0
        return 'Began a new run. The saved file is unchanged.'

    def _save(self) -> str:
        result = calibrate_extrinsics(self._sightings(), self._session.nominal_radius)
        result = self._against_tf(result)
        extrinsics_file.save(self._path, result, ', '.join(self._topics))
        return f'Saved {self._path}\n{result.describe()}'

    def _against_tf(self, result: Extrinsics) -> Extrinsics:
        """Check the robot's TF against a result, and name the joints that would correct it."""
        tree = self._tree.copy()
        if not tree.edges:
            return result
        self._verdicts = check_extrinsics(result, tree_record(tree.pose))
        return with_joints(result, tree)

    def _wants(self, topic: str, stamp: float) -> bool:
        return self._session.wants(topic, stamp)

    def _on_reading(self, topic: str, kind: str, reading: Reading) -> None:
        add_reading(self._session, topic, kind, reading)
        self._fresh = True

    def _refresh(self) -> None:
        if outcome := self._solver.collect():
            self._show(outcome)
        if self._fresh and self._solver.is_ready:
            self._seen, self._fresh = self._sightings(), False
            self._solver.submit(self._seen, self._session.nominal_radius)
        reference = self._result.reference if self._result else self._topics[0]
        if reference in self._seen and self._seen[reference].frame and self._markers.wanted:
            seen = self._seen[reference]
            drawn = drawing.draw(reference, seen, self._result, self._progress)
            self._markers.publish(Header(frame_id=seen.frame), drawn)

    def _sightings(self) -> dict[str, Sightings]:
        for source in self._inputs:
            if source.obstacle:
                self._session.absences[source.topic] = source.obstacle
        return self._session.sightings()

    def _show(self, outcome: Extrinsics | FitError) -> None:
        if isinstance(outcome, FitError):
            self._result, self._progress = None, f'not yet: {outcome}'
            return
        shift, turn, _ = np.max([deviations(p.covariance) for p in outcome.poses.values()], axis=0)
        good = shift < _GOOD_TRANSLATION and turn < _GOOD_ROTATION and not outcome.unplaced
        verdict = 'good enough, call ~/save' if good else 'usable, and a wider path improves it'
        if outcome.unplaced:
            verdict = f'{", ".join(outcome.unplaced)} not placed yet; the others'
        self._result = self._against_tf(outcome)
        self._progress = f'{verdict}: +- {1e3 * shift:.1f} mm, +- {np.degrees(turn):.3f} deg'
        if outcome.guidance and not good:
            advice = f'Next, {outcome.guidance.text}.'
            self.get_logger().info(advice, throttle_duration_sec=_ADVICE_PERIOD)

    def _statuses(self) -> Iterator[Status]:
        result = self._result
        level = OK if self._progress.startswith('good') else WARN
        yield Status('calibration', level, self._progress, _values(result) if result else {})
        if result and result.warnings:
            yield Status('sensor check', WARN, ' '.join(result.warnings))
        for topic, reason in result.unplaced.items() if result else ():
            yield Status(f'pose of {topic}', WARN, reason)
        for topic, verdict in self._verdicts.items() if result else ():
            level = {'holds': OK, 'unknown': WARN, 'moved': ERROR}[verdict.verdict]
            yield Status(f'TF of {topic}', level, f'{verdict.verdict}: {verdict.reason}')
        for source in self._inputs:
            yield from source.statuses()
            recorder = self._session.recorders.get(source.topic)
            values = {'clouds': source.readings, 'sightings': len(recorder or ())}
            if recorder is not None and recorder.tracking:
                yield Status(f'ball in {source.topic}', OK, 'tracking', values)
            else:
                why = self._session.absences[source.topic] if recorder is None else recorder.reason
                yield Status(f'ball in {source.topic}', WARN, f'searching: {why}', values)
        yield from self._settings.statuses()


def _values(result: Extrinsics) -> dict[str, Any]:
    values: dict[str, Any] = {'radius': result.radius}
    for name, pose in result.poses.items():
        values[f'{name} origin'] = pose.urdf_origin
        if joint := pose.joint:
            values[f'{name} joint'] = f'{joint["parent"]} to {joint["child"]}'
            values[f'{name} joint origin'] = joint['urdf_origin']
        values[f'{name} time_offset'] = (
            'unobserved' if pose.time_offset is None else f'{pose.time_offset:.6f}'
        )
        values[f'{name} held_out_residual'] = pose.held_out_residual
    if result.guidance:
        values['guidance'] = result.guidance.text
    return values | {f'{name} check': check.describe() for name, check in result.checks.items()}


def main() -> None:
    run(LidarCalibrationNode)


if __name__ == '__main__':
    main()
