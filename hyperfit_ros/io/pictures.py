"""Image and CompressedImage messages, and picture files, as arrays. OpenCV decodes them."""

from __future__ import annotations

import re
import struct
import warnings
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from hyperfit_ros.errors import InputError
from hyperfit_ros.limits import MAX_PICTURE_PIXELS
from hyperfit_ros.vision.opencv import cv2

_NAMED = re.compile(r'(mono|rgba?|bgra?|bayer_[rgb]{4})(8|16)')
_NUMBERED = re.compile(r'(8|16|32|64)([usf])c([134])?')
_CHANNELS = {'rgb': 3, 'bgr': 3, 'rgba': 4, 'bgra': 4}
# ROS names a Bayer pattern by its first two rows, and OpenCV by the second and third.
_CONVERSIONS = {
    'rgb': cv2.COLOR_RGB2BGR,
    'rgba': cv2.COLOR_RGBA2BGR,
    'bgra': cv2.COLOR_BGRA2BGR,
    'bayer_rggb': cv2.COLOR_BayerBG2BGR,
    'bayer_bggr': cv2.COLOR_BayerRG2BGR,
    'bayer_gbrg': cv2.COLOR_BayerGR2BGR,
    'bayer_grbg': cv2.COLOR_BayerGB2BGR,
}
_YUV = {
    **dict.fromkeys(['yuv422', 'uyvy'], cv2.COLOR_YUV2BGR_UYVY),
    **dict.fromkeys(['yuv422_yuy2', 'yuyv'], cv2.COLOR_YUV2BGR_YUY2),
}
_DEPTH_HEADER = struct.Struct('<iff')  # compressedDepth's format, then a and b of z = a / (v - b)
_PNG = b'\x89PNG'


def holds_depth(message: Any, topic: str) -> bool:
    """Whether an Image or a CompressedImage is a depth image. Some drivers call depth mono16."""
    encoding = _encoding(message)
    return encoding in ('16uc1', '32fc1') or (encoding == 'mono16' and 'depth' in topic.lower())


def pixels_of(message: Any) -> np.ndarray:
    """Return (rows, columns) or blue-green-red (rows, columns, 3), or raise InputError."""
    encoding = _encoding(message)
    if not hasattr(message, 'format'):
        return _raw(message, encoding)
    data = np.frombuffer(message.data, np.uint8)
    if 'compresseddepth' in message.format.lower():
        return _compressed_depth(data, encoding)
    image, named = decode(data), _NAMED.fullmatch(encoding)
    is_mosaic = named and named[1].startswith('bayer') and image.ndim == 2
    return cv2.cvtColor(image, _CONVERSIONS[named[1]]) if named and is_mosaic else image


def decode(data: np.ndarray) -> np.ndarray:
    """Decode the bytes of a picture file, as stored: intrinsics know no EXIF orientation."""
    _check_header(data)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if len(data) else None
    except cv2.error:
        image = None
    if image is None:
        raise InputError('the picture is damaged, or in a format that OpenCV does not decode')
    _check_pixels(*image.shape[:2])
    return image[..., :3] if image.ndim == 3 else image


def _check_header(data: np.ndarray) -> None:
    """Refuse a large picture before it is decoded. OpenCV cannot read a header alone."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            columns, rows = Image.open(BytesIO(data.data)).size
    except Image.DecompressionBombError:
        raise InputError(
            f'the picture is over the limit of {MAX_PICTURE_PIXELS:,} pixels'
        ) from None
    except (OSError, ValueError):  # damaged, or in a format that only OpenCV knows
        return
    _check_pixels(rows, columns)


def _encoding(message: Any) -> str:
    given = message.format if hasattr(message, 'format') else message.encoding
    return given.partition(';')[0].strip().lower()


def _check_pixels(rows: int, columns: int) -> None:
    if min(rows, columns) < 16 or rows * columns > MAX_PICTURE_PIXELS:
        raise InputError(
            f'the picture has {columns} x {rows} pixels; '
            f'expected from 16 x 16 to {MAX_PICTURE_PIXELS:,}'
        )


def _raw(message: Any, encoding: str) -> np.ndarray:
    conversion = None
    if named := _NAMED.fullmatch(encoding):
        code, channels = f'u{int(named[2]) // 8}', _CHANNELS.get(named[1], 1)
        conversion = _CONVERSIONS.get(named[1])
    elif encoding in _YUV:
        code, channels, conversion = 'u1', 2, _YUV[encoding]
    elif numbered := _NUMBERED.fullmatch(encoding):
        code = f'{numbered[2].replace("s", "i")}{int(numbered[1]) // 8}'
        channels = int(numbered[3] or 1)
    else:
        raise InputError(
            f'the encoding {message.encoding!r} is not mono, RGB, BGR, Bayer, YUV 4:2:2 or depth'
        )
    rows, columns = message.height, message.width
    _check_pixels(rows, columns)
    dtype = np.dtype(('>' if message.is_bigendian else '<') + code)
    data, pixel = memoryview(message.data), channels * dtype.itemsize
    step = message.step or columns * pixel
    if step < columns * pixel or data.nbytes < (rows - 1) * step + columns * pixel:
        raise InputError(
            f'{data.nbytes:,} bytes in rows of {step} do not hold '
            f'{columns} x {rows} pixels of {message.encoding}'
        )
    view = np.ndarray((rows, columns, channels), dtype, data, 0, (step, pixel, dtype.itemsize))
    image = np.require(view[..., 0] if channels == 1 else view, code, ['C', 'A'])
    return image if conversion is None else cv2.cvtColor(image, conversion)


def _compressed_depth(data: np.ndarray, encoding: str) -> np.ndarray:
    if bytes(data[: len(_PNG)]) == _PNG:  # as some drivers send it, without the header
        return decode(data)
    image = decode(data[_DEPTH_HEADER.size :])
    if encoding != '32fc1':
        return image
    _, a, b = _DEPTH_HEADER.unpack(bytes(data[: _DEPTH_HEADER.size]))
    return np.where(image > 0, a / (image.astype(np.float32) - b), np.nan)
