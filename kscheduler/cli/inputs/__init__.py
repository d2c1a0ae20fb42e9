"""From files or a live cluster to the objects that the scheduler would be shown."""
