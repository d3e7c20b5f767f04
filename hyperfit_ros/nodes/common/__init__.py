"""What the nodes share: parameters, endpoints, diagnostics, markers, and how they are started."""
