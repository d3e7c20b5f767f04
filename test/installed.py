"""Run the scripts of an installation as a robot would: `python installed.py PREFIX`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PREFIX = Path(sys.argv[1]).resolve()
(PACKAGES,) = (folder.parent for folder in PREFIX.glob('**/*-packages/hyperfit_ros'))
ENVIRONMENT = {**os.environ, 'PYTHONPATH': str(PACKAGES), 'ROS_DOMAIN_ID': '97'}
NODES = {
    'tracker_node': ['-p', 'targets.ball.radius:=0.15'],
    'mag_calibration_node': [],
    'lidar_calibration_node': ['-p', 'topics:=[a, b]', '-p', 'radius:=0.2'],
}


def start(script, *words):
    command = [PREFIX / 'lib' / 'hyperfit_ros' / script, *words]
    pipes = {'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE, 'text': True}
    return subprocess.Popen(command, env=ENVIRONMENT, **pipes)


def check_commands(folder):
    directions = np.random.default_rng(0).normal(size=(200, 3))
    points = (1, 2, 3) + 0.5 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    np.savetxt(folder / 'ball.csv', points, '%.4f', ',', header='x,y,z', comments='')
    output, errors = start('hyperfit', 'fit', folder / 'ball.csv', '--json').communicate()
    assert output and abs(json.loads(output)['radius'] - 0.5) < 1e-3, errors
    (folder / 'run.mcap').write_bytes(b'\x89MCAP0\r\n')
    _, errors = start('hyperfit', 'track', folder / 'run.mcap', '--radius', '0.1').communicate()
    assert 'pip install rosbags' in errors and 'Traceback' not in errors, errors


def check_node(script, words):
    process, log = start(script, '--ros-args', *words), ''
    for line in process.stderr:
        log += line
        if 'no publisher' in line:
            process.send_signal(signal.SIGINT)
    assert process.wait() == 0 and 'no publisher' in log, log


signal.alarm(600)
with tempfile.TemporaryDirectory() as scratch:
    ENVIRONMENT['ROS_HOME'] = scratch
    check_commands(Path(scratch))
    for script, words in NODES.items():
        check_node(script, words)
print('the installed command and nodes run')
