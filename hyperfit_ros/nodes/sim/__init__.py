"""sim_node: simulated sensors with their truth."""
