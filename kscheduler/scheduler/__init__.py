"""The scheduling cycle, the binding cycle, and their wiring to informers."""
