"""The node side: read the machine, report it, and keep containers on their CPUs."""
