"""Rows in, bins out: input conversion, the sketch, its kernels and the byte format."""
