"""Pictures, intrinsics and laser scans as rosbags messages, for `write_bag`."""

import cv2
import numpy as np

from hyperfit_ros.io.layouts import plain_message
from hyperfit_ros.io.readings import info_topic
from hyperfit_ros.simulation.rig import CameraMount
from test.io.bag_writing import header, type_store

EPOCH = 1.7e9


def message(kind, stamp=0.0, frame='camera', storage='mcap', **fields):
    head = header(storage, *divmod(round(stamp * 1e6) * 1000, 10**9), frame)
    return type_store(storage).types[f'sensor_msgs/msg/{kind}'](header=head, **fields)


def image(pixels, encoding, padding=0, **where):
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    size = {'height': pixels.shape[0], 'width': pixels.shape[1], 'step': rows.shape[1]}
    big = int(pixels.dtype.byteorder == '>')
    return message('Image', encoding=encoding, is_bigendian=big, data=rows.ravel(), **size, **where)


def compressed(pixels, form='bgr8; jpeg compressed bgr8', prefix=b'', **where):
    data = cv2.imencode('.jpg' if 'jpeg' in form else '.png', pixels)[1].tobytes()
    data = np.frombuffer(prefix + data, np.uint8)
    return message('CompressedImage', format=form, data=data, **where)


def camera_info(camera, storage='mcap', roi=(0, 0, 0, 0), binning=0, p=None, r=None, **where):
    matrices = {
        'd': camera.distortion,
        'k': camera.matrix,
        'r': np.eye(3) if r is None else r,
        'p': np.column_stack([camera.matrix if p is None else p, np.zeros(3)]),
    }
    return message(
        'CameraInfo',
        storage=storage,
        width=camera.size[0],
        height=camera.size[1],
        distortion_model=camera.model,
        binning_x=binning,
        binning_y=binning,
        roi=type_store(storage).types['sensor_msgs/msg/RegionOfInterest'](*roi, False),
        **{k.upper() if storage == 'ros1' else k: np.ravel(v) * 1.0 for k, v in matrices.items()},
        **where,
    )


def laser_scan(lidar, sweep, **where):
    ranges = np.nan_to_num(np.linalg.norm(sweep.points[0], axis=1), nan=np.inf)
    return message(
        'LaserScan',
        angle_min=lidar.azimuths[0],
        angle_max=lidar.azimuths[-1],
        angle_increment=lidar.azimuths[1] - lidar.azimuths[0],
        time_increment=lidar.period / lidar.columns,
        scan_time=lidar.period,
        range_min=0.1,
        range_max=30.0,
        ranges=ranges.astype(np.float32),
        intensities=np.empty(0, np.float32),
        **where,
    )


def rig_messages(readings, jpeg=False):
    """(topic, message) pairs for what `Rig.record` yields."""
    for mount, reading in readings:
        topic, where = f'/{mount.topic}', {'stamp': EPOCH + reading.stamp, 'frame': mount.frame}
        if isinstance(mount, CameraMount):
            yield info_topic(topic), camera_info(mount.camera.intrinsics, **where)
            if jpeg:
                yield f'{topic}/compressed', compressed(reading.image, **where)
            else:
                yield topic, image(reading.image, 'bgr8', **where)
        elif mount.lidar.rings == 1:
            yield topic, laser_scan(mount.lidar, reading, **where)
        else:
            points, times, rings = reading.points, reading.times, reading.rings
            yield topic, plain_message(points, times, mount.layout, *where.values(), rings)


def camera_yaml(camera):
    return (
        f'image_width: {camera.size[0]}\nimage_height: {camera.size[1]}\n'
        f'camera_matrix:\n  rows: 3\n  cols: 3\n  data: {camera.matrix.ravel().tolist()}\n'
        f'distortion_model: {camera.model}\n'
        f'distortion_coefficients:\n  data: {camera.distortion.tolist()}\n'
    )
