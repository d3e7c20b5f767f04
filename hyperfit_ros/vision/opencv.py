"""OpenCV, or an error that says how to get it. Nothing else imports it directly."""

from typing import Any

from hyperfit_ros.errors import InputError

try:
    import cv2 as _cv2
except ModuleNotFoundError as error:
    raise InputError(
        'cameras need OpenCV: install python3-opencv, or opencv-python-headless with pip'
    ) from error

cv2: Any = _cv2
"""Untyped, since its stubs differ between the supported versions."""
