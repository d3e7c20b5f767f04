"""Follow the ball in one sensor's readings, and keep only the sightings."""
