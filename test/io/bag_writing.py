"""Write bags for tests and benchmarks."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

STORAGES = ('mcap', 'sqlite3', 'ros1')


@cache
def type_store(storage):
    return get_typestore(Stores.ROS1_NOETIC if storage == 'ros1' else Stores.ROS2_JAZZY)


def header(storage, sec, nanosec, frame_id):
    types = type_store(storage).types
    stamp = types['builtin_interfaces/msg/Time'](sec, nanosec)
    sequence = {'seq': 0} if storage == 'ros1' else {}
    return types['std_msgs/msg/Header'](stamp=stamp, frame_id=frame_id, **sequence)


def cloud_message(plain, storage):
    types = type_store(storage).types
    stamp = plain.header.stamp
    replaced = {
        'header': header(storage, stamp.sec, stamp.nanosec, plain.header.frame_id),
        'fields': [types['sensor_msgs/msg/PointField'](**vars(field)) for field in plain.fields],
        'data': np.frombuffer(plain.data, np.uint8),
    }
    return types['sensor_msgs/msg/PointCloud2'](**vars(plain) | replaced)


def write_bag(path, messages, storage='mcap', store=None):
    """Write (topic, message) pairs, each a `plain_message` or a rosbags message. Returns the path.

    Receive times are 1 ms apart and unrelated to the stamps. `store` may add types of its own.
    """
    store = store or type_store(storage)
    if storage == 'ros1':
        path = path.with_suffix('.bag')
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        serialize = store.serialize_cdr
    connections = {}
    with writer:
        for index, (topic, message) in enumerate(messages):
            if isinstance(message, SimpleNamespace):
                message = cloud_message(message, storage)
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], 10**18 + index * 10**6, serialize(message, kind))
    return path
