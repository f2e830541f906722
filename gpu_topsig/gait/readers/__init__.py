"""Sequences of silhouettes: where they are, and the frames that they hold."""
