"""MAGYC and pymavlink's MAGFit, run as their authors ship them. Neither is a dependency."""

from __future__ import annotations

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.motion_data import Trial

MAGYC_METHODS = ('magyc_nls', 'magyc_bfg', 'magyc_ifg')


def magyc(trial: Trial, method: str) -> np.ndarray | None:
    """Return the corrected field, or None without `pip install magyc` or if the method fails."""
    if find_spec('magyc') is None:
        return None
    from magyc import methods

    rates = np.transpose([np.interp(trial.times, trial.gyro_times, axis) for axis in trial.gyro.T])
    try:
        offset, soft_iron, *_ = getattr(methods, method)(trial.mag.copy(), rates, trial.times)
        # The corrected field that MAGYC 1.0 returns has its rows and columns mixed up.
        return (trial.mag - offset) @ np.linalg.inv(soft_iron).T
    except (RuntimeError, np.linalg.LinAlgError):
        return None


def magfit(log: Path, compass: int) -> dict[str, float]:
    """Return MAGFit's parameters for a compass, counted from 0, with soft iron."""
    with TemporaryDirectory() as folder:
        (Path(folder) / 'log.bin').symlink_to(log.resolve())
        script = Path(sys.executable).parent / 'magfit_WMM.py'
        options = f'--mag {compass + 1} --att-source ATT --elliptical --save-params --save-plot'
        command = [sys.executable, script, *options.split(), 'log.bin']
        subprocess.run(command, cwd=folder, capture_output=True, check=False)
        lines = [
            line for path in Path(folder).glob('*.par*') for line in path.read_text().splitlines()
        ]
    return {name: float(value) for name, value in map(str.split, lines)}
