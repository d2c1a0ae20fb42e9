"""Choosing CPUs and zones as Koordinator does, for nodes that enforce our choice."""
