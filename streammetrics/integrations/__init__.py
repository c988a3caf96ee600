"""Adapters for other systems. Each module imports its own extra."""
