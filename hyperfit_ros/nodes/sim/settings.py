"""The parameters of sim_node. This module imports no ROS."""

from dataclasses import replace

from hyperfit_ros.io.layouts import LAYOUTS
from hyperfit_ros.settings import RADIUS, SEMI_AXES, Setting

SETTINGS = (
    Setting(
        'scene',
        str,
        '`room`: one LIDAR, a ball and an ellipsoid. `rig`: two LIDARs and a waved ball. '
        '`camera`: a LIDAR, a camera and a waved ball.',
        default='room',
        choices=('room', 'rig', 'camera'),
    ),
    replace(
        RADIUS,
        meaning="The ball's radius; unset, 0.15 in the room and 0.25 otherwise.",
        live=False,
    ),
    replace(SEMI_AXES, meaning="The ellipsoid's semi-axes.", default=[0.15, 0.2, 0.3], live=False),
    Setting('rings', int, 'Rings of the first LIDAR.', default=128, at_least=1, at_most=512),
    Setting('columns', int, 'Columns of the first LIDAR.', default=1024, at_least=16, at_most=8192),
    Setting('rate', float, 'Scan rate.', default=10.0, unit='Hz', at_least=0.1, at_most=100),
    Setting('range_noise', float, 'Deviation of a range.', default=0.02, unit='m', at_least=0),
    Setting(
        'faults', bool, 'Give LIDARs wide beams and ring offsets, as real ones have.', default=True
    ),
    Setting(
        'layout', str, "The first LIDAR's point layout.", default='ouster', choices=(*LAYOUTS,)
    ),
    Setting('best_effort', bool, 'Publish best effort, as many drivers do.', default=False),
    Setting(
        'mag_rate',
        float,
        'Rate of the tumbling magnetometer; 0 turns it off.',
        default=100.0,
        unit='Hz',
        at_least=0,
        at_most=1000,
    ),
    Setting('seed', int, 'Seed of the noise.', default=0, at_least=0),
)
