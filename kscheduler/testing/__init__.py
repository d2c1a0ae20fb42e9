"""A real Kubernetes control plane for tests, and pytest fixtures around it."""
