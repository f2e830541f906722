"""Clips of motion capture, in the formats that people have."""
