"""The fit to points that lie on rays from a known sensor position."""
