import sys

import pytest

from hyperfit_ros.warmup import MESSAGE


@pytest.mark.parametrize('name', ['SIGINT', 'SIGTERM'])
def test_signal_during_a_compilation_ends_a_node_with_status_0(ros, name):
    process = ros.run(sys.executable, '-m', 'test.interrupted', 'node', name)
    assert process.popen.wait(60) == 0
    assert process.log.strip() == MESSAGE
