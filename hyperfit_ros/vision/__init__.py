"""Cameras, and the ball in a picture. Only this package, and what reads pictures, needs OpenCV."""

from hyperfit_ros.vision.camera import Camera
from hyperfit_ros.vision.spheres import ImageSphere, find_spheres_in_image, follow_sphere

__all__ = ['Camera', 'ImageSphere', 'find_spheres_in_image', 'follow_sphere']
