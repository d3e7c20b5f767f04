"""`hyperfit extrinsics` on cameras, depth cameras, scanners and folders."""

import json
import re
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.transform import Rotation

from benchmarks.rig_runs import DECOYS, SPARSE
from hyperfit_ros.cli.main import main
from hyperfit_ros.simulation import Sphere, room
from hyperfit_ros.simulation.rig import CAMERAS, SCANNER, Rig
from test.calibration.extrinsics.recording import mixed_readings
from test.io.bag_writing import write_bag
from test.io.sensor_messages import camera_yaml, rig_messages

ODD = '<b>&$x_{'


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def extrinsics(source, *options, radius=0.25):
    done = run('extrinsics', source, '--radius', radius, '--json', *options)
    assert done.exit_code == 0, done.output
    return json.loads(re.search(r'^\{.*', done.output, re.MULTILINE)[0])


def assert_at(entry, pose, metres, degrees):
    assert np.linalg.norm(entry['translation'] - pose[:3, 3]) < metres
    turn = Rotation.from_quat(entry['quaternion']) * Rotation.from_matrix(pose[:3, :3]).inv()
    assert np.degrees(turn.magnitude()) < degrees


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    """The fisheye's CameraInfo is missing."""
    sent = rig_messages(mixed_readings()[1], jpeg=True)
    sent = (each for each in sent if each[0] != '/fisheye/camera_info')
    return write_bag(tmp_path_factory.mktemp('rig') / 'bag', sent)


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """Ten unrelated still poses among decoys, before a LIDAR, a camera and a depth camera."""
    path, rng = tmp_path_factory.mktemp('stills'), np.random.default_rng(0)
    spots = rng.uniform((2, -0.8, -0.3), (3.8, 0.8, 0.3), (10, 3))
    mount = mixed_readings()[0].cameras[0]
    rig = Rig([SPARSE], path=lambda time: spots[round(time)], clutter=DECOYS, cameras=[mount])
    for name in ('lidar', ODD, 'depth'):
        (path / name).mkdir()
        if name != 'lidar':
            (path / name / 'camera.yaml').write_text(camera_yaml(mount.camera.intrinsics))
    for index, spot in enumerate(spots):
        np.save(path / f'lidar/spot{index}.npy', rig.scan(0, index, rng).returns())
        cv2.imwrite(str(path / ODD / f'spot{index}.jpg'), rig.shoot(0, index, rng).image)
        depth = mount.camera.depth([*room(), *DECOYS, Sphere(spot, 0.25)], mount.pose)
        millimetres = np.nan_to_num(1040 * depth + rng.normal(0, 4, depth.shape))
        cv2.imwrite(str(path / f'depth/spot{index}.png'), millimetres.astype(np.uint16))
    return path


def test_every_topic_of_a_bag_takes_part(bag):
    found = extrinsics(bag)
    assert_at(found['/scan'], SCANNER.pose, 0.01, 0.25)
    camera = found['/camera/image_raw/compressed']
    assert_at(camera, CAMERAS[0].pose, 0.01, 0.25)
    assert camera['time_offset'] == pytest.approx(-CAMERAS[0].lateness, abs=0.001)
    assert (camera['parent_frame'], camera['frame']) == ('lidar2', 'camera')
    assert list(found['/fisheye/image_raw/compressed']) == ['reason']
    assert 'no CameraInfo' in found['/fisheye/image_raw/compressed']['reason']


def test_a_named_camera_without_intrinsics_is_an_error(bag):
    topics = ['/points2', '/fisheye/image_raw/compressed']
    done = run('extrinsics', bag, '--radius', 0.25, '--topics', *topics)
    assert done.exit_code == 1 and 'no CameraInfo on /fisheye/camera_info' in done.output


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ''
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ('src', 'href')]

    def handle_data(self, data):
        self.text += data


def test_a_folder_of_still_poses_gives_poses_and_a_report(folder, tmp_path):
    found = extrinsics(folder, '--report', tmp_path / 'r.html', '--plot', tmp_path / 'p.png')
    for name in (ODD, 'depth'):
        assert_at(found[name], CAMERAS[0].pose, 0.02, 0.3)
        assert found[name]['time_offset'] is None
        assert found[name]['check']['used'] >= 9
    assert found['depth']['check']['depth_scale'] == pytest.approx(1.04, abs=0.005)
    page = Page((tmp_path / 'r.html').read_text())
    assert len(page.links) == 5 and all(link.startswith('data:image/') for link in page.links)
    assert f'Picture of {ODD}' in page.text and 'b' not in page.tags
    assert found[ODD]['guidance']['text'] in page.text


def test_an_output_never_replaces_a_file_of_the_folder(folder):
    done = run('extrinsics', folder, '--radius', 0.25, '--output', folder / 'depth/camera.yaml')
    assert done.exit_code == 2 and 'is an input' in done.output


def test_depth_images_are_tracked(folder):
    done = run('track', folder / 'depth', '--radius', 0.26)
    assert int(re.search(r'seen in (\d+) of 10', done.output)[1]) >= 9


def test_the_real_hall(data):
    found = extrinsics(data / 'rig/hall', radius=0.3)
    for name, other in (('camera_a', 'camera_b'), ('camera_b', 'camera_a')):
        held_out = found[name]['check']['held_out']
        assert held_out['lidar']['pixels'] < 5 and held_out[other]['pixels'] < 1.5
        assert held_out['lidar']['count'] == 8


def test_the_real_kinects(data):
    found = extrinsics(data / 'rig/kinects', radius=0.203)
    second = np.eye(4)
    second[:3, 3] = found['depth2']['translation']
    second[:3, :3] = Rotation.from_quat(found['depth2']['quaternion']).as_matrix()
    assert_at(found['colour1'], np.eye(4), 0.03, 0.7)
    assert_at(found['colour2'], second, 0.03, 0.7)
    assert found['depth2']['held_out_residual'] < 0.013
    assert re.match(
        r'depth1 has a depth scale error.* \+[45]\.\d% against', found['depth2']['warnings'][0]
    )
