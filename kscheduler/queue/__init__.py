"""Pods that wait for an attempt: active, backing off or unschedulable. No I/O."""
