import struct

import numpy as np
import pytest

import hyperfit_ros as hf
from hyperfit_ros.io import readings
from hyperfit_ros.io.pictures import pixels_of
from test.io.sensor_messages import compressed, image, message

BGR = np.full((24, 32, 3), (10, 120, 240), np.uint8)
CAMERA = hf.Camera([[20, 0, 16], [0, 20, 12], [0, 0, 1]])


def mosaic(pattern):
    tile = np.array([BGR[0, 0, 'bgr'.index(colour)] for colour in pattern]).reshape(2, 2)
    return np.tile(tile, (12, 16))


@pytest.mark.parametrize(
    'sent',
    [
        image(BGR, 'bgr8', padding=5),
        image(BGR, '8UC3'),
        image(BGR[..., ::-1], 'rgb8'),
        image(np.dstack([BGR[..., ::-1], BGR[..., 0]]), 'rgba8'),
        image(BGR.astype('>u2'), 'bgr16'),
        *(image(mosaic(each), f'bayer_{each}8') for each in ('rggb', 'bggr', 'gbrg', 'grbg')),
        compressed(BGR),
        compressed(BGR, 'png'),
        compressed(mosaic('grbg'), 'bayer_grbg8; png compressed '),
    ],
)
def test_every_encoding_gives_blue_green_red(sent):
    assert pixels_of(sent) == pytest.approx(BGR.astype(float), abs=2)


def test_grey_and_yuv_keep_their_brightness():
    assert np.array_equal(pixels_of(image(BGR[..., 1], 'mono8')), BGR[..., 1])
    uyvy = np.full((24, 32, 2), (128, 235), np.uint8)
    assert pixels_of(image(uyvy, 'yuv422')).min() == 255
    assert pixels_of(image(uyvy[..., ::-1], 'yuv422_yuy2')).min() == 255


def depths(value, dtype):
    pixels = np.full((24, 32), value, dtype)
    pixels[0, 0] = 0
    return pixels


@pytest.mark.parametrize(
    'sent',
    [
        image(depths(2000, np.uint16), '16UC1'),
        image(depths(2000, np.uint16), 'mono16'),
        image(depths(2, np.float32), '32FC1'),
        compressed(depths(2000, np.uint16), '16UC1; compressedDepth png', bytes(12)),
        compressed(
            depths(40, np.uint16), '32FC1; compressedDepth', struct.pack('<iff', 0, 100, -10)
        ),
    ],
)
def test_a_depth_image_becomes_points_in_the_optical_frame(sent):
    assert readings.kind_of(sent.__msgtype__, sent, '/depth/image') == 'depth'
    points = readings.read_message('depth', sent, CAMERA).points
    assert points[2, 26] == pytest.approx((1, -1, 2))
    assert np.isnan(points[0, 0]).all()


def test_damaged_pictures_are_refused():
    short = image(BGR, 'bgr8')
    short.data = short.data[:100]
    junk = message('CompressedImage', format='jpeg', data=np.zeros(50, np.uint8))
    for sent, cause in ((short, 'do not hold'), (junk, 'damaged'), (image(BGR, 'h264'), 'h264')):
        with pytest.raises(hf.InputError, match=cause):
            pixels_of(sent)


@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('side', [8000, 12000, 20000])
def test_a_large_picture_is_refused_by_its_header(side):
    sent = compressed(BGR)
    data = bytearray(sent.data)
    struct.pack_into('>HH', data, data.index(b'\xff\xc0') + 5, side, side)
    sent.data = np.frombuffer(data[: data.index(b'\xff\xda') + 14], np.uint8)  # no pixels follow
    with pytest.raises(hf.InputError, match='50,000,000'):
        pixels_of(sent)


@pytest.mark.parametrize(
    ('topic', 'info', 'rectified'),
    [
        ('/left/image_raw', '/left/camera_info', False),
        ('/left/image_rect_color/compressed', '/left/camera_info', True),
        ('/d/depth/image_rect_raw/compressedDepth', '/d/depth/camera_info', True),
        ('/direct/image', '/direct/camera_info', False),
        ('image', 'camera_info', False),
    ],
)
def test_a_topics_name_leads_to_its_intrinsics(topic, info, rectified):
    assert (readings.info_topic(topic), readings.is_rectified(topic)) == (info, rectified)
