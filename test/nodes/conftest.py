import os
from importlib.util import find_spec

import pytest

# Makes messages reject an int or a float32 where a float belongs. It is read at import.
os.environ['ROS_PYTHON_CHECK_FIELDS'] = '1'

if find_spec('rclpy') is None:
    collect_ignore_glob = ['*/test_*.py']


@pytest.fixture
def ros(tmp_path, monkeypatch):
    """A ROS domain for one test, with its own ROS_HOME."""
    from hyperfit_ros.nodes.common.processes import private_domain
    from test.nodes.harness import Ros

    monkeypatch.setenv('ROS_HOME', str(tmp_path / 'ros_home'))
    with private_domain():
        session = Ros(tmp_path)
        yield session
        session.close()
