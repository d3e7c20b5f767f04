from pathlib import Path

import numpy as np
import pytest
import yaml

from hyperfit_ros import InputError, calibrate_extrinsics
from hyperfit_ros.io import calibration_file, extrinsics_file
from test.calibration.extrinsics.synthetic import pair

RELEASED = Path(__file__).with_name('extrinsics_version_1.yaml')
"""Written by release 0.1.0."""


def assert_holds(document, part):
    if isinstance(part, dict):
        for key, value in part.items():
            assert_holds(document[key], value)
    else:
        is_numbers = np.asarray(part).dtype.kind == 'f'
        assert np.allclose(document, part, rtol=1e-12, atol=0) if is_numbers else document == part


def test_a_released_file_opens_whole(tmp_path):
    extrinsics_file.save(tmp_path / 'again.yaml', extrinsics_file.load(RELEASED))
    assert_holds(*(yaml.safe_load(p.read_text()) for p in (tmp_path / 'again.yaml', RELEASED)))


def test_a_new_result_comes_back_from_its_file(tmp_path):
    seen = pair(np.random.default_rng(0))
    result = calibrate_extrinsics({**seen, 'blind': seen['b'].select(np.arange(0))})
    extrinsics_file.save(tmp_path / 'e.yaml', result)
    loaded = extrinsics_file.load(tmp_path / 'e.yaml')
    assert loaded.describe() == result.describe()
    written = calibration_file.load(tmp_path / 'e.yaml', extrinsics_file.KIND)
    assert written.pop('saved')['date']
    assert calibration_file.plain(extrinsics_file.as_document(loaded)) == written


@pytest.mark.parametrize(
    ('old', 'new'), [('poses', 'places'), ('translation: [', 'translation: [1, '), ('frame', 'f')]
)
def test_a_damaged_file_is_refused(tmp_path, old, new):
    (tmp_path / 'e.yaml').write_text(RELEASED.read_text().replace(old, new))
    with pytest.raises(InputError, match='damaged'):
        extrinsics_file.load(tmp_path / 'e.yaml')
