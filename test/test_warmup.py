import colorsys
import subprocess
import sys

import pytest

CHECK = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
import hyperfit_ros as hf
from hyperfit_ros import warmup

def loaded():
    kernels = (k for k in gc.get_objects() if isinstance(k, Dispatcher))
    return {{(k.__module__, k.__name__, str(types)) for k in kernels for types in k.signatures}}

warmup.warm_up(lambda message: None, {options})
before = loaded()
{job}
print(sorted(kernel[:2] for kernel in loaded() - before))
print(sorted({{name for _, name, _ in before}} & {{'fit_shell', 'update'}}))
"""
TRACKING = """
from benchmarks.tracking_scenes import crossing
from hyperfit_ros.io.layouts import LAYOUTS, plain_message

scene = crossing()
targets = [hf.Target('a', radius=0.15), hf.Target('b', radius=(0.1, 0.2))]
tracker = hf.Tracker([*targets, hf.Target('c', semi_axes=(0.14, 0.15, 0.16))])
tracker.seed((3.2, -1.2, 0), 'b')
for scan, layout in zip(scene.scans(len(LAYOUTS)), LAYOUTS):
    cloud = hf.view_cloud(plain_message(scan.points, scan.times, layout, scan.stamp))
    points, times, stamp, _ = cloud
    tracker.update(points, stamp, times=times, rings=cloud.rings, sensor_pose=scene.pose)
found = hf.find_spheres(points, (0.1, 0.2))[0]
hf.fit_sphere(found.points, origin=(0, 0, 0), radius=0.15, init=found)
"""
MAGNETOMETER = """
rng = np.random.default_rng(0)
for spread in (1, 1, 1), (1, 1, 0):
    field = rng.normal(size=(1000, 3)) * spread
    field /= np.linalg.norm(field, axis=1, keepdims=True)
    hf.calibrate_magnetometer(field * (40, 45, 50) + rng.normal(10, 0.3, field.shape))
"""


@pytest.mark.parametrize(
    ('options', 'job', 'kernels'),
    [
        ('shell=False', TRACKING, ['update']),
        ('tracking=False', MAGNETOMETER, ['fit_shell']),
        ('', TRACKING + MAGNETOMETER, ['fit_shell', 'update']),
    ],
    ids=['tracking', 'magnetometer', 'everything'],
)
def test_the_warm_up_readies_the_kernels_of_its_job_and_no_others(request, options, job, kernels):
    command = [sys.executable, '-c', CHECK.format(options=options, job=job)]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.stdout == f'[]\n{kernels}\n', result.stdout + result.stderr


def test_compiling_is_announced_once_and_running_is_not():
    import numba

    from hyperfit_ros.warmup import MESSAGE, announcing

    function, said = numba.njit(colorsys.rgb_to_yiq), []
    for _ in range(2):
        with announcing(said.append):
            assert function(0, 0, 0) == function(0.0, 0.0, 0.0)
    assert said == [MESSAGE]
