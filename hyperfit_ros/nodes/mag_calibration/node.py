"""Calibrate a magnetometer while it moves, and publish the corrected field."""

from __future__ import annotations

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from sensor_msgs.msg import BatteryState, Imu, MagneticField
from std_msgs.msg import Header

from hyperfit_ros.calibration.magnetometer import MagnetometerCalibration
from hyperfit_ros.calibration.magnetometer.live import FieldMonitor, Outcome, Run
from hyperfit_ros.calibration.magnetometer.units import unit_mismatch
from hyperfit_ros.errors import FitError, InputError
from hyperfit_ros.io import mag_file
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Status
from hyperfit_ros.nodes.common.endpoints import publisher, steady_timer, trigger
from hyperfit_ros.nodes.common.markers import MarkerPublisher
from hyperfit_ros.nodes.common.messages import vector
from hyperfit_ros.nodes.common.parameters import ConfigurableNode, Parameters
from hyperfit_ros.nodes.common.runner import run
from hyperfit_ros.nodes.common.storage import calibration_path
from hyperfit_ros.nodes.common.subscriptions import Input
from hyperfit_ros.nodes.mag_calibration import drawing
from hyperfit_ros.nodes.mag_calibration.settings import SETTINGS
from hyperfit_ros.warmup import warm_up

REFIT_PERIOD, DRAW_PERIOD = 1.0, 0.25
"""Seconds. The arrow of the field must keep up with a hand."""
CURRENT_TIMEOUT = 3.0
"""Seconds after which a current is missed. Batteries often report only once a second."""
QUEUE_DEPTH = 2000
"""Five seconds at 400 Hz, so that nothing is dropped while ~/save fits and writes."""


class MagCalibrationNode(ConfigurableNode):
    """Collects in the callback and refits in a worker thread, so that samples never wait."""

    def __init__(self, **options: Any) -> None:
        super().__init__('mag_calibration', **options)
        self._worker = ThreadPoolExecutor(1)  # First: destroy_node runs even if start-up fails.
        self._settings = Parameters(self, SETTINGS)
        self._path = calibration_path(self, self._settings['calibration_file'])
        self._monitor: FieldMonitor | None = None
        self._run: Run | None = None
        self._damage = ''
        self._frame = ''
        self._latest: tuple[float, ...] = (0.0, 0.0, 0.0)
        self._current, self._current_at = math.nan, -math.inf
        self._refit: Future[Outcome] | None = None
        self._fitted = 0
        self._load()
        warm_up(self.get_logger().info, tracking=False)

        self._output = publisher(self, MagneticField, 'imu/mag_calibrated', QUEUE_DEPTH)
        self._markers = MarkerPublisher(self)
        reliability = self._settings['reliability']
        self._input = Input(self, MagneticField, 'imu/mag', self._receive, reliability, QUEUE_DEPTH)
        self._aids = (
            Input(self, Imu, 'imu/data_raw', self._receive_gyro, reliability, QUEUE_DEPTH),
            Input(
                self, BatteryState, 'battery_state', self._receive_current, reliability, QUEUE_DEPTH
            ),
        )
        trigger(self, '~/start', self._start)
        trigger(self, '~/save', self._save)
        trigger(self, '~/reset', self._reset)
        steady_timer(self, REFIT_PERIOD, self._refit_in_background)
        steady_timer(self, DRAW_PERIOD, self._draw)
        Diagnostics(self, self._statuses).publish()

    def destroy_node(self) -> None:
        self._worker.shutdown()
        super().destroy_node()

    def _load(self) -> None:
        if not self._path.exists():
            self.get_logger().info(f'no calibration in {self._path}; {self._start()}')
            return
        try:
            self._monitor = FieldMonitor(mag_file.load(self._path))
        except InputError as error:
            self._damage = f'{error}; it is left alone: move it away, then call ~/start'
            self.get_logger().error(self._damage)
        else:
            self.get_logger().info(f'loaded {self._path}: {self._monitor.calibration.summary()}')

    def _receive(self, message: MagneticField) -> None:
        field = message.magnetic_field
        two_axes = math.isnan(field.z)
        sample: tuple[float, ...] = (field.x, field.y, 0.0 if two_axes else field.z)
        if not 0 < math.hypot(*sample) < 1e100:
            raise InputError(f'the field ({field.x}, {field.y}, {field.z}) is no reading')
        self._frame, self._latest = message.header.frame_id, sample
        if self._run is not None:
            self._run.add(sample, seconds(message.header.stamp), self._fresh_current())
        if self._monitor is not None:
            calibration = self._monitor.calibration
            if two_axes and not calibration.ignores_z:
                raise InputError('the field has no z, which the calibration needs')
            if calibration.motor is not None and math.isfinite(self._current):
                sample = tuple(sample - calibration.motor * self._current)
            self._monitor.add(sample)
            self._output.publish(_corrected(message, sample, calibration))

    def _receive_gyro(self, message: Imu) -> None:
        rates = message.angular_velocity
        # A first covariance of -1 marks an IMU without a gyro.
        if self._run is not None and message.angular_velocity_covariance[0] != -1:
            self._run.add_gyro(seconds(message.header.stamp), (rates.x, rates.y, rates.z))

    def _receive_current(self, message: BatteryState) -> None:
        if math.isfinite(message.current):
            self._current, self._current_at = message.current, time.monotonic()

    def _fresh_current(self) -> float:
        return self._current if time.monotonic() - self._current_at < CURRENT_TIMEOUT else math.nan

    def _start(self) -> str:
        self._run = Run(self._settings['field_strength'])
        self._fitted = 0
        return 'collecting: drive or fly full circles, or turn the sensor about all three axes'

    def _reset(self) -> str:
        if self._run is None:
            return 'no samples to discard; ~/start begins a run'
        return f'samples discarded; {self._start()}'

    def _save(self) -> str:
        if self._run is None:
            raise FitError('nothing to save: call ~/start and turn the sensor')
        if self._path.exists():
            try:
                mag_file.load(self._path)
            except InputError as error:
                raise InputError(f'not saved: {error}; move it away and save again') from None
        outcome = self._run.refit(self._run.snapshot())
        if outcome.calibration is None:
            raise FitError(f'not saved: {outcome.refusal}')
        mag_file.save(self._path, outcome.calibration)
        self._monitor, self._run, self._damage = FieldMonitor(outcome.calibration), None, ''
        remarks = [outcome.calibration.summary(), *outcome.calibration.warnings]
        return f'saved {self._path}: {"; ".join(remarks)}'

    def _refit_in_background(self) -> None:
        if self._refit is not None:
            if not self._refit.done():
                return
            self._refit.result()  # A fault in the worker must not pass in silence.
        if self._run is not None and self._run.received > self._fitted:
            self._fitted = self._run.received
            self._refit = self._worker.submit(self._run.refit, self._run.snapshot())

    def _draw(self) -> None:
        if self._markers.wanted and any(self._latest):
            drawn = drawing.draw(self._run.outcome, self._latest) if self._run else ()
            self._markers.publish(Header(frame_id=self._frame), drawn)

    def _statuses(self) -> list[Status]:
        statuses = [self._input.status(), self._correction_status(), *self._settings.statuses()]
        statuses += [aid.status() for aid in self._aids if aid.received]  # They are optional.
        calibration = self._monitor.calibration if self._monitor else None
        if self._run is not None:
            outcome = self._run.outcome
            calibration = outcome.calibration or calibration
            values = {'samples': self._run.received, 'good_enough': outcome.good_enough}
            level = OK if outcome.good_enough else WARN
            statuses.append(
                Status(
                    'calibration', level, outcome.verdict(), values | _values(outcome.calibration)
                )
            )
        else:
            statuses.append(Status('calibration', OK, 'idle: ~/start begins a run'))
        if calibration is not None:
            wrong_unit = unit_mismatch(
                'tesla', calibration.raw_strength, calibration.model == 'planar'
            )
            statuses.append(Status('unit', WARN if wrong_unit else OK, wrong_unit or 'plausible'))
        return statuses

    def _correction_status(self) -> Status:
        values = {'file': str(self._path)}
        if self._damage:
            return Status('correction', ERROR, self._damage, values)
        if self._monitor is None:
            return Status(
                'correction', WARN, 'nothing is published before the first ~/save', values
            )
        mismatch, calibration = self._monitor.mismatch(), self._monitor.calibration
        if calibration.motor is not None and math.isnan(self._fresh_current()):
            mismatch = f'the motor term needs a current, and none arrives on {self._aids[1].topic}'
        message = mismatch or f'applying the {calibration.model} model'
        return Status(
            'correction', WARN if mismatch else OK, message, values | _values(calibration)
        )


def _corrected(
    message: MagneticField, sample: tuple[float, ...], calibration: MagnetometerCalibration
) -> MagneticField:
    covariance = np.reshape(message.magnetic_field_covariance, (3, 3))
    if covariance[0, 0] >= 0:  # Some drivers mark an unknown covariance with -1, or NaN.
        covariance = calibration.matrix @ covariance @ calibration.matrix
    field = vector(calibration.apply(sample))
    if math.isnan(message.magnetic_field.z):
        field.z = math.nan
    return MagneticField(
        header=message.header, magnetic_field=field, magnetic_field_covariance=covariance.ravel()
    )


def _values(calibration: MagnetometerCalibration | None) -> dict[str, Any]:
    if calibration is None:
        return {}
    names = ('model', 'field_strength', 'heading_error_deg', 'norm_spread', 'coverage')
    return {
        **{name: getattr(calibration, name) for name in names},
        **dict(zip(('offset_x', 'offset_y', 'offset_z'), calibration.offset.tolist(), strict=True)),
        'motor_term': calibration.motor is not None,
        **({} if calibration.delay is None else {'delay': calibration.delay}),
        **calibration.counts,
    }


def main() -> None:
    run(MagCalibrationNode)


if __name__ == '__main__':
    main()
