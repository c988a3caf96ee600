"""Alarms: whether a model has become worse, since when, and in which group."""
