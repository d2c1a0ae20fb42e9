"""`cluster`, `api` and `run_scheduler` come from kscheduler.testing.fixtures."""
