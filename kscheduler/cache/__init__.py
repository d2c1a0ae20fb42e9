"""The cluster as we believe it to be: objects, assumed pods and columns. No I/O."""
