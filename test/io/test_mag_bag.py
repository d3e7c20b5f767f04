import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from hyperfit_ros import InputError
from hyperfit_ros.io.mag_bag import BATTERY, FIX, IMU, MAGNETIC_FIELD, read_bag
from test.io.bag_writing import STORAGES, header, type_store, write_bag

SAMPLES = np.random.default_rng(0).normal(size=(20, 3))


def bag(folder, storage, topics):
    """Write SAMPLES to each topic: bare, or under the field names that the topic maps to."""
    store = get_typestore(Stores.ROS1_NOETIC if storage == 'ros1' else Stores.ROS2_JAZZY)
    messages = []
    for topic, names in topics.items():
        kind = f'driver/msg/Holds{len(names)}'
        definition = ''.join(f'sensor_msgs/MagneticField {name}\n' for name in names)
        store.register(get_types_from_msg(f'float32 celsius\n{definition}', kind))
        for sample in SAMPLES:
            vector = store.types['geometry_msgs/msg/Vector3'](*sample)
            field = store.types[MAGNETIC_FIELD](header(storage, 1, 0, 'imu'), vector, np.zeros(9))
            message = store.types[kind](20.0, *[field] * len(names)) if names else field
            messages.append((topic, message))
    return write_bag(folder / 'bag', messages, storage, store)


@pytest.mark.parametrize('storage', STORAGES)
@pytest.mark.parametrize('names', [(), ('mag',)])
def test_the_only_field_is_read_bare_or_nested(tmp_path, storage, names):
    log = read_bag(bag(tmp_path, storage, {'/imu': names}))
    np.testing.assert_array_equal(log.samples, SAMPLES)
    assert log.name == '.'.join(['/imu', *names])


def test_several_fields_are_listed_and_one_can_be_named(tmp_path):
    path = bag(tmp_path, 'mcap', {'/imu/mag': (), '/pair': ('left', 'right')})
    with pytest.raises(InputError, match='/imu/mag, /pair.left, /pair.right'):
        read_bag(path)
    assert read_bag(path, '/pair.right').name == '/pair.right'


def test_the_gyro_current_and_place_beside_the_field_are_read(tmp_path):
    types, messages = type_store('mcap').types, []
    vector = types['geometry_msgs/msg/Vector3']
    for second, sample in enumerate(SAMPLES, 1_700_000_000):
        stamp, unstamped = header('mcap', second, 0, 'imu'), header('mcap', 0, 0, '')
        level = types['geometry_msgs/msg/Quaternion'](0, 0, 0, 1)
        for topic, rates in (('/camera/imu', -sample), ('/imu/data_raw', 2 * sample)):
            parts = level, np.zeros(9), vector(*rates), np.zeros(9), vector(0, 0, 0), np.zeros(9)
            messages.append((topic, types[IMU](stamp, *parts)))
        cells = np.zeros(0, np.float32)
        state = (unstamped, 12, 20, -second % 7, 0, 0, 0, 0, 0, 0, 0, True, cells, cells, '', '')
        fix = types['sensor_msgs/msg/NavSatStatus'](0, 1)
        messages += [
            ('/imu/mag', types[MAGNETIC_FIELD](stamp, vector(*sample), np.zeros(9))),
            ('/battery', types[BATTERY](*state)),
            ('/fix', types[FIX](stamp, fix, 48.0, 11.0, 0.0, np.zeros(9), 0)),
        ]
    path = write_bag(tmp_path / 'bag', messages)
    log = read_bag(path)
    assert log.gyro.name == '/imu/data_raw' and log.place == (48, 11, 1_700_000_000)
    np.testing.assert_array_equal(log.gyro.values, 2 * SAMPLES)
    np.testing.assert_array_equal(log.amperes, -log.times % 7)
    assert read_bag(path, with_gyro=False).gyro is None
