import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from hyperfit_ros import InputError
from hyperfit_ros.io.mag_bag import MAGNETIC_FIELD, read_bag
from test.io.bag_writing import STORAGES, header, write_bag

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
    samples, origin = read_bag(bag(tmp_path, storage, {'/imu': names}))
    np.testing.assert_array_equal(samples, SAMPLES)
    assert origin == '.'.join(['/imu', *names])


def test_several_fields_are_listed_and_one_can_be_named(tmp_path):
    path = bag(tmp_path, 'mcap', {'/imu/mag': (), '/pair': ('left', 'right')})
    with pytest.raises(InputError, match='/imu/mag, /pair.left, /pair.right'):
        read_bag(path)
    assert read_bag(path, '/pair.right')[1] == '/pair.right'
