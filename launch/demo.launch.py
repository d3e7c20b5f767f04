"""Track a simulated ball and ellipsoid: ros2 launch hyperfit_ros demo.launch.py rviz:=true"""

from hyperfit_ros.nodes.common.launching import launch_node


def generate_launch_description():
    return launch_node(
        'tracker_node', 'hyperfit_tracker', 'tracker', {}, {}, 'demo', companions=['sim_node']
    )
