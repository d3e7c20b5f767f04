import subprocess
import sys

import cv2
import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.io.recordings import open_recording, read_clouds
from test.io.bag_writing import write_bag
from test.io.sensor_messages import camera_info, camera_yaml, image

CAMERA = hf.Camera([[20, 0, 16], [0, 20, 12], [0, 0, 1]], size=(32, 24))
DEPTH = np.full((24, 32), 2000, np.uint16)


def point_folder(path, names):
    path.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        np.save(path / f'{name}.npy', np.full((5, 3), index + 1.0))
    return path


@pytest.mark.parametrize(
    ('names', 'stamps', 'counted'),
    [
        (['os1_scan9', 'os1_scan10'], [9, 10], True),
        (['1700000000.25', '1700000001'], [1700000000.25, 1700000001], False),
        (['1700000000000000000', '1700000000100000000'], [1.7e9, 1.7e9 + 0.1], False),
        (['t_900000000', 't_1000000000'], [0.9, 1.0], False),
        (['1700000000', '1700000005'], [1.7e9, 1.7e9 + 5], False),
    ],
)
def test_the_last_number_in_a_name_is_the_time(tmp_path, names, stamps, counted):
    point_folder(tmp_path, names)
    for stray in ('timestamps.txt', 'notes2.md', '._1.npy'):
        (tmp_path / stray).write_text('not points')
    clouds = [cloud for _, cloud in read_clouds(tmp_path)]
    assert [cloud.stamp for cloud in clouds] == pytest.approx(stamps, abs=1e-6)
    assert [cloud.points[0, 0] for cloud in clouds] == [1, 2]
    with open_recording(tmp_path) as recording:
        assert recording.is_counted(recording.sensors) == counted


def test_a_rigs_folder_gives_each_sensor_in_order_of_time(tmp_path):
    point_folder(tmp_path / 'lidar', ['1', '3'])
    for name, pixels in (('cam/depth', DEPTH), ('cam/image_raw', DEPTH.astype(np.uint8))):
        (tmp_path / name).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / name / '2.png'), pixels)
        (tmp_path / name / 'camera.yaml').write_text(camera_yaml(CAMERA))
    with open_recording(tmp_path) as recording:
        order = [recording.kind(name) for name, _ in recording.readings(recording.sensors)]
    assert order == ['lidar', 'depth', 'camera', 'lidar']
    assert next(read_clouds(tmp_path))[0] == 'lidar'
    assert next(read_clouds(tmp_path, '/cam/depth'))[1].points[12, 16] == pytest.approx((0, 0, 2))


def test_a_damaged_file_is_left_out_with_a_warning(tmp_path, caplog):
    (point_folder(tmp_path, ['1', '2']) / '1.npy').write_text('junk')
    assert [cloud.stamp for _, cloud in read_clouds(tmp_path)] == [2]
    assert 'left out 1 file' in caplog.text


def test_folders_without_clear_times_are_refused(tmp_path):
    with pytest.raises(hf.InputError, match='a time or a counter'):
        list(read_clouds(point_folder(tmp_path / 'none', ['scan'])))
    with pytest.raises(hf.InputError, match='same time'):
        list(read_clouds(point_folder(tmp_path / 'rig/a', ['1_os1', '2_os1'])))
    point_folder(tmp_path / 'rig/b', ['0.5'])
    with open_recording(tmp_path / 'rig') as rig, pytest.raises(hf.InputError, match='one way'):
        rig.is_counted(['a', 'b'])


@pytest.mark.parametrize('storage', ['sqlite3', 'ros1'])
def test_a_bags_depth_images_need_their_camera_info(tmp_path, storage):
    sent = [('/d/image', image(DEPTH, '16UC1', storage=storage, stamp=4.5))]
    with pytest.raises(hf.InputError, match='no CameraInfo on /d/camera_info'):
        list(read_clouds(write_bag(tmp_path / 'without', sent, storage)))
    sent.append(('/d/camera_info', camera_info(CAMERA, storage)))
    ((topic, cloud),) = read_clouds(write_bag(tmp_path / 'with', sent, storage))
    assert (topic, cloud.stamp, cloud.points[12, 16, 2]) == ('/d/image', 4.5, pytest.approx(2))


def test_only_cameras_need_opencv(tmp_path):
    sent = [('/points', plain_message(np.ones((5, 3)), None, 'ouster', 1.0))]
    bag = write_bag(tmp_path / 'bag', [*sent, ('/image', image(DEPTH, '16UC1'))])
    script = (
        'import sys; sys.modules["cv2"] = None\n'
        'import hyperfit_ros.calibration.extrinsics.session, hyperfit_ros.cli.report\n'
        'import hyperfit_ros.simulation.rig\n'
        'from hyperfit_ros.io.recordings import read_clouds\n'
        'print(next(read_clouds(sys.argv[1]))[0]); next(read_clouds(sys.argv[1], "/image"))'
    )
    done = subprocess.run([sys.executable, '-c', script, bag], capture_output=True, text=True)
    assert done.stdout == '/points\n'
    assert 'InputError: cameras need OpenCV' in done.stderr
