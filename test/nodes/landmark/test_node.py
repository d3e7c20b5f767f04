import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from benchmarks import landmark_scenes as scenes
from benchmarks.sensors import OS1_64
from hyperfit_ros import simulation as sim
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.nodes.common.diagnostics import WARN
from hyperfit_ros.nodes.landmark.node import LandmarkNode
from hyperfit_ros.nodes.sim.cloud_message import cloud_message
from hyperfit_ros.registration import Landmarks
from test.nodes.harness import values, xyz

NODE = '/hyperfit_landmark'
CENTERS, PATH = scenes.layout(np.random.default_rng(0)), scenes.arc(middle=100.3)


class Bench:
    def __init__(self, ros, **parameters):
        path = ros.folder / 'map.csv'
        Landmarks(tuple('abcd'), CENTERS, np.full(4, np.nan)).save(path)
        self.ros, self.rng, self.stamp = ros, np.random.default_rng(0), 100.0
        self.node = ros.add(LandmarkNode, {'map_file': str(path), 'radius': 0.15, **parameters})
        self.publisher = ros.publisher(PointCloud2, 'points')
        self.poses = ros.listen(PoseWithCovarianceStamped, f'{NODE}/pose')

    def show(self, count, centers=CENTERS):
        for _ in range(count):
            scan = OS1_64.scan(scenes.furnished(centers), self.rng, self.stamp, PATH)
            before = self.node._counts['clouds']
            self.publisher.publish(
                cloud_message(scan.points, scan.times, 'ouster', self.stamp, 'lidar')
            )
            self.ros.wait(lambda before=before: self.node._counts['clouds'] > before)
            self.stamp += 0.1
        self.ros.drain()


def test_publishes_poses_and_markers_and_says_what_is_undetermined(ros):
    bench = Bench(ros)
    markers = ros.listen(MarkerArray, f'{NODE}/markers')
    bench.show(4)
    assert len(bench.poses) == 3
    last = bench.poses[-1]
    truth = PATH(seconds(last.header.stamp))
    np.testing.assert_allclose(xyz(last.pose.pose.position), truth[:3, 3], atol=0.004)
    deviations = np.sqrt(np.linalg.eigvalsh(np.reshape(last.pose.covariance, (6, 6))))
    assert last.header.frame_id == 'map' and 1e-5 < deviations.min() < deviations.max() < 0.01
    assert {marker.text for marker in markers[-1].markers if marker.ns == 'names'} == set('abcd')

    bench.show(1, CENTERS[:2])
    status = ros.status('rotation about the line', 'pose')
    assert status.level == WARN and values(status)['poses'] == '3' and len(bench.poses) == 3


def test_locates_the_base_and_puts_the_map_above_odom(ros):
    pytest.importorskip('tf2_ros')
    from test.nodes.tracker.test_frames import MOUNT, TFMessage, fix, transform

    def base(time):
        return PATH(time) @ np.linalg.inv(MOUNT)

    bench = Bench(ros, base_frame='base_link', publish_tf=True)
    fix(ros, transform(MOUNT, parent='base_link'))
    odom, tf = sim.rigid((2.0, -1.0, 0.0), sim.turned(0.4)), ros.publisher(TFMessage, '/tf')
    times = 100 + np.arange(40) / 50
    moves = [transform(np.linalg.inv(odom) @ base(t), t, child='base_link') for t in times]
    tf.publish(TFMessage(transforms=moves))
    heard = ros.listen(TFMessage, '/tf')
    ros.spin(1.1)
    bench.show(5)

    last = bench.poses[-1]
    truth = base(seconds(last.header.stamp))
    np.testing.assert_allclose(xyz(last.pose.pose.position), truth[:3, 3], atol=0.005)
    ours = [
        each for message in heard for each in message.transforms if each.header.frame_id == 'map'
    ]
    assert {each.child_frame_id for each in ours} == {'odom'}
    np.testing.assert_allclose(xyz(ours[-1].transform.translation), odom[:3, 3], atol=0.006)


def test_bad_map_ends_the_node_with_one_message(ros):
    (ros.folder / 'map.csv').write_text('name,x,y,z\na,0,0,0\nb,1,2,0\n')
    process = ros.start('landmark_node', {'map_file': str(ros.folder / 'map.csv'), 'radius': 0.15})
    assert process.popen.wait(120) == 1
    assert 'a pose needs three spheres' in process.log and 'Traceback' not in process.log
