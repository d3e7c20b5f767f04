import sqlite3

import numpy as np
import pytest
import zstandard

from hyperfit_ros import InputError
from hyperfit_ros.io.bags import Bag, is_bag
from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.io.recordings import read_clouds
from test.io.bag_writing import STORAGES, header, type_store, write_bag


def clouds(count, topic='/points', first=0, size=50):
    for index in range(first, first + count):
        points = np.full((size, 3), index + 1.0)
        yield topic, plain_message(points, np.linspace(0, 0.1, size), 'ouster', 100.0 + index)


def stamps(path):
    return [cloud.stamp - 100 for _, cloud in read_clouds(path)]


def cut(path, share):
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])


@pytest.mark.parametrize('storage', STORAGES)
def test_clouds_come_with_header_stamps_and_point_times(tmp_path, storage):
    path = write_bag(tmp_path / 'run', clouds(3), storage)
    assert is_bag(path)
    read = list(read_clouds(path, 'points'))
    assert [(topic, cloud.stamp) for topic, cloud in read] == [
        ('/points', 100 + i) for i in range(3)
    ]
    np.testing.assert_array_equal(read[2][1].points, np.full((50, 3), 3))
    np.testing.assert_allclose(read[2][1].times, np.linspace(0, 0.1, 50), atol=1e-8)


@pytest.mark.parametrize(('storage', 'pattern'), [('mcap', '*.mcap'), ('sqlite3', '*.db3')])
def test_metadata_is_not_needed(tmp_path, storage, pattern):
    path = write_bag(tmp_path / 'run', clouds(3), storage)
    assert stamps(path / 'metadata.yaml') == [0, 1, 2]
    (path / 'metadata.yaml').write_text('rosbag2_bagfile_information: [')
    assert stamps(path) == [0, 1, 2]
    (path / 'metadata.yaml').unlink()
    assert stamps(path) == stamps(next(path.glob(pattern))) == [0, 1, 2]


def test_split_files_are_read_in_numerical_order(tmp_path):
    (tmp_path / 'run').mkdir()
    for index in (2, 10):
        part = write_bag(tmp_path / f'part{index}', clouds(1, first=index))
        next(part.glob('*.mcap')).rename(tmp_path / 'run' / f'run_{index}.mcap')
    assert stamps(tmp_path / 'run') == [2, 10]


def test_a_bag_without_type_definitions_uses_the_standard_ones(tmp_path):
    path = write_bag(tmp_path / 'run', clouds(2), 'sqlite3')
    database = sqlite3.connect(next(path.glob('*.db3')))
    database.executescript('DROP TABLE message_definitions; UPDATE schema SET schema_version = 3')
    database.close()
    assert stamps(path) == [0, 1]


def test_an_mcap_cut_short_gives_what_it_holds_with_a_warning(tmp_path, caplog):
    path = write_bag(tmp_path / 'run', clouds(6, size=25_000))
    cut(next(path.glob('*.mcap')), 0.6)
    assert stamps(path) == [0, 1, 2]
    assert 'cut short or damaged after 3' in caplog.text


@pytest.mark.parametrize('storage', STORAGES)
@pytest.mark.parametrize('share', [0, 0.001, 0.5])
def test_a_bag_with_nothing_to_save_is_a_clear_error(tmp_path, storage, share):
    path = write_bag(tmp_path / 'run', clouds(3), storage)
    cut(path if path.is_file() else next(path.glob('run*')), share)
    with pytest.raises(InputError, match='cannot read'):
        stamps(path)


def test_a_damaged_cloud_is_left_out_and_only_damaged_ones_are_an_error(tmp_path, caplog):
    messages = list(clouds(3))
    messages[1][1].width += 1
    assert stamps(write_bag(tmp_path / 'some', messages)) == [0, 2]
    assert 'left out 1 message(s) on /points: the cloud is truncated' in caplog.text
    with pytest.raises(InputError, match='no message on /points .* truncated'):
        stamps(write_bag(tmp_path / 'all', messages[1:2]))


def test_an_unclear_topic_lists_the_candidates(tmp_path):
    path = write_bag(tmp_path / 'run', [*clouds(1, '/a'), *clouds(1, '/b')])
    for topic in (None, '/c'):
        with pytest.raises(InputError, match=': /a, /b'):
            next(read_clouds(path, topic))
    assert [topic for topic, _ in read_clouds(path, '/b')] == ['/b']


def test_a_bag_without_clouds_says_what_it_has(tmp_path):
    kind = 'sensor_msgs/msg/Temperature'
    message = type_store('mcap').types[kind](header('mcap', 1, 0, ''), 20.0, 0.0)
    with Bag(write_bag(tmp_path / 'run', [('/heat', message)])) as bag:
        assert bag.fields(kind) == {'header': 'std_msgs/msg/Header'}
        with pytest.raises(InputError, match='/heat .*Temperature'):
            stamps(tmp_path / 'run')


@pytest.mark.parametrize('name', ['absent', '.', 'notes.txt'])
def test_other_paths_are_refused(tmp_path, name):
    (tmp_path / 'notes.txt').write_text('hello')
    with pytest.raises(InputError, match='not exist|not a (readable )?bag'):
        Bag(tmp_path / name)


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_a_compressed_file_is_read_with_or_without_metadata_and_alone(tmp_path, storage):
    path = write_bag(tmp_path / 'run', clouds(3), storage)
    (plain,) = (file for file in path.iterdir() if file.suffix != '.yaml')
    packed = plain.with_name(plain.name + '.zstd')
    packed.write_bytes(zstandard.compress(plain.read_bytes()))
    plain.unlink()
    assert stamps(path) == [0, 1, 2]
    (path / 'metadata.yaml').unlink()
    assert is_bag(packed) and stamps(path) == stamps(packed) == [0, 1, 2]


def test_messages_that_were_compressed_one_by_one_are_read(tmp_path):
    path = write_bag(tmp_path / 'run', clouds(3), 'sqlite3')
    with sqlite3.connect(next(path.glob('*.db3'))) as database:
        database.create_function('packed', 1, zstandard.compress)
        database.execute('UPDATE messages SET data = packed(data)')
    assert stamps(path) == [0, 1, 2]


@pytest.mark.parametrize('encoding', ['', 'unknown'])
def test_another_topics_odd_definition_or_qos_does_no_harm(tmp_path, encoding):
    kind = 'sensor_msgs/msg/Temperature'
    heat = '/heat', type_store('mcap').types[kind](header('mcap', 1, 0, ''), 20.0, 0.0)
    path = write_bag(tmp_path / 'run', [heat, *clouds(3)], 'sqlite3')
    with sqlite3.connect(next(path.glob('*.db3'))) as database:
        change = 'UPDATE message_definitions SET encoding = ? WHERE topic_type = ?'
        database.execute(change, (encoding, kind))
    metadata = (path / 'metadata.yaml').read_text()
    assert 'offered_qos_profiles: ' in metadata
    other = metadata.replace('offered_qos_profiles: ', "offered_qos_profiles: '- depth: 5'  # ")
    (path / 'metadata.yaml').write_text(other)
    assert stamps(path) == [0, 1, 2]
