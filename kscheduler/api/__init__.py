"""Typed Kubernetes objects, holding only the fields that scheduling reads. No I/O."""
