"""Pure functions from counts or bins to metrics."""
