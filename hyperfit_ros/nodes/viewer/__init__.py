"""RViz, started in the frame of the data."""
