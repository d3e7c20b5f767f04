import json
import os
from pathlib import Path

import pytest


@pytest.fixture(scope='session')
def data():
    """The folder of real public scans and logs."""
    if not os.environ.get('HYPERFIT_DATA'):
        pytest.skip('set HYPERFIT_DATA to the folder of real scans and logs')
    return Path(os.environ['HYPERFIT_DATA'])


@pytest.fixture(scope='session')
def manifest(data):
    return json.loads((data / 'manifest.json').read_text())
