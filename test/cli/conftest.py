import json

import numpy as np
import pytest
from click.testing import CliRunner

from hyperfit_ros.cli.main import main


@pytest.fixture
def saved(tmp_path):
    def save(points, name='points.xyz'):
        np.savetxt(tmp_path / name, points)
        return tmp_path / name

    return save


@pytest.fixture
def hyperfit():
    """Run the command in this process, check its exit status, and return all that it printed."""

    def run(*words, status=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def hyperfit_json(hyperfit):
    """Like `hyperfit` with --json. Older click mixes standard error in, before the result."""
    return lambda *words: json.loads(hyperfit(*words, '--json').splitlines()[-1])
