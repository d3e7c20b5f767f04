"""A saved rig calibration as static TF."""
