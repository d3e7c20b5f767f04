"""Calibration from ordinary motion, with a gyro to say how the sensor turned.

`aided.py` holds the steps, and `model.py` the equations.
"""
