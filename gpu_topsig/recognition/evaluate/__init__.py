"""Scores a matcher under a protocol."""
