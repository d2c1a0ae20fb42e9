"""The endpoints: health, metrics and explanations, over TLS."""
