import signal
import subprocess
import sys

import pytest

from hyperfit_ros.interrupts import handling_ctrl_c
from hyperfit_ros.warmup import MESSAGE


@pytest.mark.parametrize(
    ('name', 'status', 'said'), [('SIGINT', 1, 'Aborted!'), ('SIGTERM', -signal.SIGTERM, '')]
)
def test_signal_during_a_compilation_stops_a_command(request, name, status, said):
    command = [sys.executable, '-u', '-m', 'test.interrupted', 'command', name]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert (result.returncode, result.stderr.strip()) == (status, said)
    assert result.stdout.strip() == MESSAGE


@pytest.fixture
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_dropped_ctrl_c_is_raised_again_and_then_forgotten(default_handler):
    with pytest.raises(KeyboardInterrupt), handling_ctrl_c(), pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    with handling_ctrl_c():
        pass
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
