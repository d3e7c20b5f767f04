from types import SimpleNamespace

import numpy as np
import pytest

from hyperfit_ros import InputError, view_cloud
from hyperfit_ros.io.layouts import LAYOUTS, Layout, plain_message
from test.io.bag_writing import type_store

POINTS = np.array([[1.5, -2, 3], [4, 5.25, -6], [7, 8, 9.125]])
XYZ = 'x:f4@0 y:f4@4 z:f4@8'
EPOCH = 1_700_000_000.25


@pytest.mark.parametrize('name', LAYOUTS)
def test_every_driver_layout_is_viewed_without_a_copy(name):
    message = plain_message(POINTS, [0, 0.05, 0.1], name, EPOCH, 'top')
    cloud = view_cloud(message)
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert np.shares_memory(cloud.points, np.frombuffer(message.data, np.uint8))
    assert not cloud.points.flags.writeable
    assert (cloud.stamp, cloud.frame_id) == (EPOCH, 'top')
    assert (cloud.times is None) == (LAYOUTS[name].time_field is None)


@pytest.mark.parametrize('name', LAYOUTS)
def test_rings_are_a_view_of_the_drivers_field(name):
    message = plain_message(np.ones((3, 2, 3)), None, name, EPOCH)
    rings = view_cloud(message).rings
    if name in ('velodyne', 'ouster', 'hesai', 'gazebo'):
        assert rings.tolist() == [[0, 0], [1, 1], [2, 2]]
        assert np.shares_memory(rings, np.frombuffer(message.data, np.uint8))
        assert not rings.flags.writeable
    else:
        assert rings is None


@pytest.mark.parametrize('big_endian', [False, True])
@pytest.mark.parametrize('field', ['ring:u1', 'Ring:i2', 'channel:u2', 'laser_id:i4', 'ring:u8'])
def test_given_rings_come_back_under_any_name_and_integer_type(field, big_endian):
    layout = Layout(21, f'{XYZ} {field}@13', big_endian=big_endian)
    message = plain_message(POINTS, None, layout, 1.0, rings=[5, 0, 127])
    assert view_cloud(message).rings.tolist() == [5, 0, 127]


@pytest.mark.parametrize(('name', 'value'), [('datatype', 7), ('datatype', 0), ('offset', 21)])
def test_an_unusable_ring_field_costs_only_the_rings(name, value):
    message = plain_message(POINTS, None, 'velodyne', 1.0, rings=[0, 1, 2])
    setattr(message.fields[4], name, value)
    cloud = view_cloud(message)
    assert cloud.rings is None and cloud.points.tolist() == POINTS.tolist()


def test_one_row_is_packed_without_made_up_rings():
    assert view_cloud(plain_message(POINTS, None, 'velodyne', 1.0)).rings is None


def test_a_cloud_with_rings_unpacks_into_four():
    message = plain_message(POINTS, None, 'gazebo', 1.0, rings=[0, 1, 2])
    points, *rest = view_cloud(message)
    assert (points.shape, rest) == ((3, 3), [None, 1.0, 'lidar'])


def test_padding_inside_points_is_skipped():
    message = plain_message(POINTS, None, 'ouster', 1.0)
    padded = np.frombuffer(message.data, np.uint8).reshape(3, 48)
    padded[:, 12:16] = padded[:, 30:32] = padded[:, 36:] = 0xFF
    np.testing.assert_array_equal(view_cloud(message).points, POINTS)


@pytest.mark.parametrize('fields', ['x:f4@0 y:f4@8 z:f4@16', 'z:f4@0 y:f4@4 x:f4@8'])
def test_evenly_spaced_axes_are_not_copied(fields):
    message = plain_message(POINTS, None, Layout(20, fields), 0)
    points = view_cloud(message).points
    np.testing.assert_array_equal(points, POINTS)
    assert np.shares_memory(points, np.frombuffer(message.data, np.uint8))


def test_the_order_in_which_fields_are_listed_is_irrelevant():
    layout = Layout(48, 'z:f4@8 intensity:f4@32 normal_x:f4@16 x:f4@0 y:f4@4')
    np.testing.assert_array_equal(view_cloud(plain_message(POINTS, None, layout, 0)).points, POINTS)


@pytest.mark.parametrize('stamp', [0.0, 0.05, 0.7, 12.0, 4000.5, EPOCH])
@pytest.mark.parametrize(
    ('field', 'unit', 'absolute'),
    [
        ('time:f4', 1, False),
        ('time:f4', 1e-3, False),
        ('time:f8', 1, False),
        ('t:u4', 1e-9, False),
        ('t:f8', 1e-9, False),
        ('timestamp:f8', 1, True),
        ('timestamp:f8', 1e-6, True),
        ('timestamp:f8', 1e-9, True),
        ('timestamp:u8', 1e-9, True),
    ],
)
def test_every_time_convention_gives_the_same_offsets(field, unit, absolute, stamp):
    times = np.linspace(0, 0.1, 200)
    layout = Layout(21, f'{XYZ} {field}@13', 0, field.split(':')[0], unit, absolute)
    cloud = view_cloud(plain_message(np.ones((200, 3)), times, layout, stamp))
    np.testing.assert_allclose(cloud.times, times, atol=1e-6)


@pytest.mark.parametrize('stamp', [0.1, EPOCH])
def test_times_before_the_stamp_stay_negative(stamp):
    cloud = view_cloud(plain_message(POINTS, [-0.1, -0.05, 0], 'velodyne', stamp))
    np.testing.assert_allclose(cloud.times, [-0.1, -0.05, 0], atol=1e-7)


@pytest.mark.parametrize('name', ['hesai', 'livox'])
def test_times_on_another_clock_than_the_header_count_from_the_first_point(name):
    message = plain_message(POINTS, [0, 0.04, 0.1], name, 5000.0)
    message.header.stamp.sec = int(EPOCH)
    np.testing.assert_allclose(view_cloud(message).times, [0, 0.04, 0.1], atol=1e-6)


def test_a_few_timed_returns_among_zeros_are_enough():
    message = plain_message(np.ones((1000, 3)), np.linspace(0, 0.0999, 1000), 'livox', EPOCH)
    raw = np.frombuffer(message.data, LAYOUTS['livox'].dtype)['timestamp']
    raw[:501] = raw[505:] = 0
    np.testing.assert_allclose(view_cloud(message).times.span(), [0.0501, 0.0504], atol=1e-6)


def test_a_time_field_that_was_never_filled_gives_no_times():
    assert view_cloud(plain_message(POINTS, None, 'ouster', EPOCH)).times is None


def test_an_empty_cloud_has_no_points():
    message = plain_message(np.empty((0, 3)), None, 'ouster', 1.0)
    message.fields = []
    assert view_cloud(message).points.shape == (0, 3)


@pytest.mark.parametrize('row_step', [0, 32, 96])
def test_an_unpadded_cloud_needs_no_row_step(row_step):
    points = np.arange(18.0).reshape(3, 2, 3)
    message = plain_message(points, None, 'robosense', 1.0)
    message.row_step = row_step
    np.testing.assert_array_equal(view_cloud(message).points, points)


@pytest.mark.parametrize(
    ('damage', 'cause'),
    [
        (lambda m: m.data.pop(), 'truncated'),
        (lambda m: m.fields.pop(2), 'one field named z; it has: x, y, intensity'),
        (lambda m: setattr(m.fields[0], 'offset', 13), 'outside a point of 16 bytes'),
        (lambda m: setattr(m.fields[1], 'offset', 2), 'x and y overlap'),
        (lambda m: setattr(m.fields[0], 'datatype', 3), 'x is int16'),
        (lambda m: setattr(m.fields[0], 'datatype', 0), 'unknown datatype'),
        (lambda m: setattr(m, 'point_step', 2**32 - 1), 'point_step is'),
        (lambda m: setattr(m, 'width', 2**32 - 1), 'the limit is'),
    ],
)
def test_a_damaged_message_names_the_cause(damage, cause):
    message = plain_message(POINTS, None, 'robosense', 1.0)
    damage(message)
    with pytest.raises(InputError, match=cause):
        view_cloud(message)


def arbitrary_message(rng):
    """Fields of any order, type and alignment, in padded rows of random bytes."""
    rows, columns = rng.integers(1, 5, 2).tolist()
    points = rng.normal(size=(rows, columns, 3)).astype(np.float32)
    codes = rng.choice(['f4', 'f8'], 3) if rng.random() < 0.3 else [rng.choice(['f4', 'f8'])] * 3
    members = [*zip('xyz', codes, strict=True), ('ring', 'u2'), ('time', 'f4')]
    gap = int(rng.choice([0, 0, 1, 4]))
    offset, words = int(rng.integers(4)), []
    for index in rng.permutation(5) if rng.random() < 0.5 else range(5):
        words.append('{}:{}@{}'.format(*members[index], offset))
        offset += int(members[index][1][1]) + gap
    layout = Layout(offset, ' '.join(rng.permutation(words)), big_endian=rng.random() < 0.5)
    message = plain_message(points, None, layout, 1.0)
    tight = np.frombuffer(message.data, np.uint8).reshape(rows, -1)
    padded = np.hstack([tight, rng.integers(256, size=(rows, rng.integers(9)), dtype=np.uint8)])
    message.data, message.row_step = padded.tobytes(), padded.shape[1]
    return message, points[0] if rows == 1 else points


def test_arbitrary_layouts_give_the_exact_points():
    rng = np.random.default_rng(1)
    for _ in range(500):
        message, points = arbitrary_message(rng)
        cloud = view_cloud(message)
        np.testing.assert_array_equal(cloud.points, points)
        assert (np.arange(message.height) == cloud.rings.T).all()


def test_damaged_messages_are_refused_or_stay_inside_their_buffer():
    rng = np.random.default_rng(2)
    refused = 0
    for _ in range(2000):
        message, _ = arbitrary_message(rng)
        owner, name = [
            *((message, name) for name in ('height', 'width', 'point_step', 'row_step')),
            *((rng.choice(message.fields), name) for name in ('offset', 'datatype')),
        ][rng.integers(6)]
        setattr(owner, name, int(rng.choice([0, 1, rng.integers(40), rng.integers(2**32)])))
        size = len(message.data) if rng.random() < 0.7 else rng.integers(len(message.data))
        # Zeros lie inside the data, and a read beyond either end would find something else.
        fenced = b'\x3f' * 64 + bytes(size) + b'\x3f' * 4096
        message.data = memoryview(fenced)[64 : 64 + size]
        try:
            cloud = view_cloud(message)
        except InputError:
            refused += 1
        else:
            assert cloud.points.size == 3 * message.height * message.width
            assert not cloud.points.any()
            assert cloud.times is None
            assert cloud.rings is None or not cloud.rings.any()
    assert 500 < refused < 1900


def test_a_real_message_matches_a_plain_decoding(data):
    raw = (data / 'scans' / 'ros2_pointcloud2_step26.cdr').read_bytes()
    message = type_store('mcap').deserialize_cdr(raw, 'sensor_msgs/msg/PointCloud2')
    records = np.frombuffer(message.data, [('xyz', '<f4', 3), ('rest', 'V6'), ('time', '<f8')])
    cloud = view_cloud(SimpleNamespace(**vars(message)))
    np.testing.assert_array_equal(cloud.points.reshape(-1, 3), records['xyz'])
    np.testing.assert_allclose(np.ravel(cloud.times), records['time'] - cloud.stamp, atol=1e-6)
