"""A sensor's scan as kernels see it: its points, times and rings, and the rays in a direction."""
