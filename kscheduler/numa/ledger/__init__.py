"""What a node holds now: its last report, plus what has happened since."""
