"""What `kscheduler doctor` looks for."""
