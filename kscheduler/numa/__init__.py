"""Machines, the admission of pods to them, and the choice of CPUs and zones. No I/O."""
