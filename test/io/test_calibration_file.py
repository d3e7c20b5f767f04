import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml

from hyperfit_ros import InputError
from hyperfit_ros.io.calibration_file import load, save

KILLED_WHILE_WRITING = """
import os, signal, sys, yaml
from hyperfit_ros.io.calibration_file import save

def write_half(document, file, **options):
    file.write('kind: compass')
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)

yaml.safe_dump = write_half
save(sys.argv[1], 'compass', {'offset': 2})
"""


def test_numbers_and_awkward_text_come_back_unchanged(tmp_path):
    path = tmp_path / 'new' / 'folder' / 'file.yaml'
    payload = {'matrix': np.eye(2) * 5e-5, 'size': np.float32(2), 'frame': 'no: #\n- µ', 'no': '1'}
    save(path, 'compass', payload)
    assert load(path, 'compass') == payload | {'matrix': [[5e-5, 0], [0, 5e-5]]}


def test_a_kill_during_a_save_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / 'file.yaml'
    save(path, 'compass', {'offset': 1})
    process = subprocess.run([sys.executable, '-c', KILLED_WHILE_WRITING, str(path)])
    assert process.returncode == -signal.SIGKILL
    assert load(path, 'compass') == {'offset': 1}


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    with pytest.raises(yaml.YAMLError):
        save(tmp_path / 'file.yaml', 'compass', {'offset': object()})
    assert not list(tmp_path.iterdir())


def test_a_save_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / 'file.yaml', tmp_path / 'link.yaml'
    save(path, 'compass', {'offset': 1})
    path.chmod(0o640)
    link.symlink_to(path)
    save(link, 'compass', {'offset': 2})
    assert load(path, 'compass') == {'offset': 2}
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'', 'is empty'),
        (b'kind: [', 'not valid YAML'),
        (b'\x80\x00', 'not valid YAML'),
        (b'- 1', 'not a calibration file'),
        (b'{kind: lidar, version: 1}', "expected 'compass'"),
        (b'{kind: compass, version: 2}', 'version 2'),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / 'file.yaml').write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / 'file.yaml', 'compass')
