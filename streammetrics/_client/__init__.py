"""The client of a monitor. It needs the standard library alone."""
