"""Calibrating a magnetometer or an accelerometer from a log."""
