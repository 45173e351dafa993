"""Plumbing that knows nothing of physics."""
