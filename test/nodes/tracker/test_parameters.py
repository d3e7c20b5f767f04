import pytest
from geometry_msgs.msg import Vector3Stamped

from hyperfit_ros import simulation as sim
from hyperfit_ros.nodes.common import frames
from hyperfit_ros.nodes.common.diagnostics import WARN
from hyperfit_ros.nodes.tracker.node import TrackerNode
from test.nodes.harness import ROOT
from test.nodes.tracker.bench import CENTER, NODE, Bench, position

RADIUS = {'targets.ball.radius': 0.15}


def test_integers_serve_for_reals_and_a_typo_is_named(ros):
    given = {
        'targets.ball.radius': 1,
        'targets.ball.roi.max': [1, 1, 1],
        'targets.ball.raduis': 0.1,
    }
    (target,) = ros.add(TrackerNode, given).tracker.targets
    assert (target.radius, target.roi.upper) == (1.0, (1.0, 1.0, 1.0))
    status = ros.status("'targets.ball.raduis' (did you mean 'targets.ball.radius'?)")
    assert status.level == WARN


def test_given_parameters_keep_their_descriptions_and_unknown_ones_are_not_declared(ros):
    given = {**RADIUS, 'targets.ball.semi_axes': [], 'use_sim_time': True, 'colour': 'red'}
    node = ros.add(TrackerNode, given)
    assert node.describe_parameter('targets.ball.radius').description.startswith('Known radius')
    assert node.get_parameter('use_sim_time').value is True
    assert not node.has_parameter('colour')
    assert node.settings.unknown() == "unknown parameter 'colour'"


@pytest.mark.parametrize(
    ('given', 'message'),
    [
        ({'radius': 0.1}, "exactly one of .*did you mean 'targets.ball.radius'"),
        ({'targets.ball.radius': -1.0}, 'targets.ball.radius must be a number > 0'),
        ({**RADIUS, 'targets.ball.semi_axes': [1, 2, 3]}, 'got radius and semi_axes'),
        ({'targets.ball.radius_range': [0.3, 0.1]}, 'ball'),
        ({**RADIUS, 'reliability': 'sometimes'}, 'one of auto'),
        ({**RADIUS, 'topics': ['a', 'b']}, 'common frame'),
        ({**RADIUS, 'sensor_frames': ['a', 'b']}, 'one entry for each'),
        ({'target_names': ['my ball']}, "'my ball' must be"),
        ({'target_names': ['a', 'a']}, 'twice'),
        ({'target_names': [f't{index}' for index in range(257)]}, 'the limit is 256'),
    ],
)
def test_bad_start_up_is_refused_with_the_reason(ros, given, message):
    with pytest.raises(ValueError, match=message):
        ros.add(TrackerNode, given)


@pytest.mark.skipif(not frames.MISSING, reason='tf2_ros is installed')
@pytest.mark.parametrize('given', [{'frame': 'odom'}, {'publish_tf': True}])
def test_asking_for_tf_without_tf2_ros_is_a_start_up_error(ros, given):
    with pytest.raises(ValueError, match='TF needs the packages tf2_ros'):
        ros.add(TrackerNode, {**RADIUS, **given})


def test_bad_update_is_refused_whole_and_the_track_goes_on(ros):
    bench = Bench(ros)
    bench.show(count=3)
    inverted = {'targets.ball.roi.min': [1, 1, 1], 'targets.ball.roi.max': [2, 0, 2]}
    for change, reason in [
        ({'targets.ball.radius': 0.3, **inverted}, 'y runs from 1 to 0'),
        ({'targets.ball.radius': 'large'}, 'must be a number'),
        ({'targets.ball.radius': None}, 'exactly one of'),
        ({'targets.ball.radius': 0.3, 'frame': 'odom'}, 'start-up only'),
        ({'targets.ball.raduis': 0.3}, "'targets.ball.raduis' (did you mean"),
    ]:
        result = ros.set_parameters(NODE, change)
        assert not result.successful and reason in result.reason
    assert bench.node.get_parameter('targets.ball.radius').value == 0.15
    assert position(bench.show()[0]) == pytest.approx(CENTER, abs=0.005)


def test_a_new_size_replaces_the_old_one(ros):
    bench = Bench(ros)
    sizes = bench.listen(Vector3Stamped, 'ball/semi_axes')
    assert ros.set_parameters(NODE, {'targets.ball.radius_range': [0.2, 0.3]}).successful
    bench.show([sim.Sphere(CENTER, 0.25)], 3)
    assert sizes[-1].vector.x == pytest.approx(0.25, abs=0.005)
    assert bench.node.get_parameter('targets.ball.radius').value == ''

    swap = {'targets.ball.radius_range': None, 'targets.ball.radius': 0.15}
    assert ros.set_parameters(NODE, swap).successful
    assert position(bench.show(count=3)[0]) == pytest.approx(CENTER, abs=0.005)
    assert ros.set_parameters(NODE, {'targets.ball.radius_range': [0.1, 0.2]}).successful


def test_a_nodes_own_values_start_another_like_it(ros):
    first = ros.add(TrackerNode, {'targets.ball.radius_range': [0.1, 0.2]})
    dumped = {name: first.get_parameter(name).value for name in first.settings}
    dumped['targets.ball.radius_range'] = list(dumped['targets.ball.radius_range'])
    assert dict(ros.add(TrackerNode, dumped, {'__node': 'copy'}).settings) == dict(first.settings)


@pytest.mark.parametrize('name', ['tracker', 'demo'])
def test_shipped_parameter_file_has_only_known_names(ros, name):
    arguments = ['--ros-args', '--params-file', str(ROOT / 'config' / f'{name}.yaml')]
    node = TrackerNode(context=ros.context, cli_args=arguments)
    assert node.settings.unknown() == ''
    assert node.tracker.targets[0].radius == 0.15
    node.destroy_node()
