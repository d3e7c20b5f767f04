"""One sensor as a tracker knows it: its model, and the samples that it has yet to take in."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.jit import new
from hyperfit_ros.sensors.lidar import LIDAR, Known
from hyperfit_ros.sensors.lidar_model import LidarModel
from hyperfit_ros.sensors.rings import Rings
from hyperfit_ros.sensors.scan import Scan
from hyperfit_ros.tracking.learning import learn
from hyperfit_ros.tracking.samples import SAMPLE, SENSOR

_LONGEST_BATCH, _BATCH_SHARE = 32, 0.3
"""The model is renewed when its samples have grown by this share, since that takes milliseconds."""
_MATURE, _LONGEST_STRIDE = 100, 8
"""For each so many samples that a model has, it passes over one more measurement between two."""

_FEW = 100
"""Points that are too few to confirm a given model."""

_log = logging.getLogger(__name__)


class Sensor:
    def __init__(self, name: str, model: LidarModel | None = None) -> None:
        self.name, self._model = name, model or LidarModel()
        self._given = model is not None
        self.record, self.samples = new(SENSOR), np.empty(_LONGEST_BATCH, SAMPLE)
        self.known = Known(new(LIDAR))
        """Replaced whole and never changed, so that a search can hold it while learning goes on."""
        self.layout: object = None
        """Of the cloud in which the rings were last found."""
        self._rings: Rings | None = None

    def model(self, fresh: bool) -> LidarModel:
        """Return the model, if `fresh` with all samples. This changes nothing for later clouds."""
        return self._learned()[0] if fresh else self._model

    def survey(self, scan: Scan) -> None:
        """Find the scan's rings. A given model that has never fitted raises InputError."""
        self.learn()
        try:
            self._model, self._rings = self._model.matched(scan)
        except InputError as error:
            if self._given:
                raise
            self._model, self._rings = LidarModel().matched(scan)
            self._warn(f'learning began anew, because {error}')
        self._given &= scan.size < _FEW
        self.layout = scan.layout
        self._tell_kernels()

    def confirm(self, scan: Scan) -> None:
        """Survey the scan if its rings cannot be the model's."""
        try:
            self._model.matched(scan)
        except InputError:
            self.survey(scan)

    def learn(self, scan: Scan | None = None) -> None:
        """Take in the samples. If they showed rings that are new, find those in the scan."""
        if self.record['samples']:
            self._model, changed = self._learned()
            self.record['samples'] = 0
            if changed:
                self._warn('learning began anew, because the ring offsets had changed')
            self._tell_kernels()
        if scan and self.record['strangers']:
            self.record['strangers'] = False
            self.survey(scan)

    def _learned(self) -> tuple[LidarModel, bool]:
        count = self.record['samples']
        return learn(self._model, self.samples[:count]) if count else (self._model, False)

    def _warn(self, message: str) -> None:
        _log.warning('%s', f'{self.name}: {message}' if self.name else message)
        self._model = replace(self._model, warnings=(message,))

    def _tell_kernels(self) -> None:
        assert self._rings is not None
        scans, record = self._model.scans, self.record
        self.known = self._model.known(self._rings)
        record['lidar'] = self.known.lidar
        record['batch'] = min(max(round(_BATCH_SHARE * scans), 1), _LONGEST_BATCH)
        record['stride'] = min(1 + scans // _MATURE, _LONGEST_STRIDE)
