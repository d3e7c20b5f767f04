"""The node of `hyperfit demo`, which starts the others and records what they publish."""
