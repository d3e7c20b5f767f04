import colorsys
import subprocess
import sys

CHECK = """
import gc
from numba.core.dispatcher import Dispatcher
from benchmarks.tracking_scenes import crossing
from hyperfit_ros import Target, Tracker, view_cloud, warmup
from hyperfit_ros.io.layouts import LAYOUTS, plain_message

def signatures():
    return {str(k): len(k.signatures) for k in gc.get_objects() if isinstance(k, Dispatcher)}

warmup.warm_up(lambda message: None)
before = signatures()
scene = crossing()
targets = [Target('a', radius=0.15), Target('b', radius=(0.1, 0.2))]
tracker = Tracker([*targets, Target('c', semi_axes=(0.14, 0.15, 0.16))])
tracker.seed((3.2, -1.2, 0), 'b')
for scan, layout in zip(scene.scans(len(LAYOUTS)), LAYOUTS):
    cloud = view_cloud(plain_message(scan.points, scan.times, layout, scan.stamp))
    tracker.update(cloud.points, cloud.stamp, times=cloud.times, sensor_pose=scene.pose)
print([name for name, count in signatures().items() if count != before.get(name, 0)])
"""


def test_nothing_is_compiled_or_loaded_after_the_warm_up(request):
    command = [sys.executable, '-c', CHECK]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.stdout == '[]\n', result.stdout + result.stderr


def test_compiling_is_announced_once_and_running_is_not():
    import numba

    from hyperfit_ros.warmup import MESSAGE, announcing

    function, said = numba.njit(colorsys.rgb_to_yiq), []
    for _ in range(2):
        with announcing(said.append):
            assert function(0, 0, 0) == function(0.0, 0.0, 0.0)
    assert said == [MESSAGE]
