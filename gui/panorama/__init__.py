"""Viewing 360° panoramas, and drawing, detecting and scoring their boxes."""
