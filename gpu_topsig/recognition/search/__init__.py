"""Finds the nearest sequences."""
