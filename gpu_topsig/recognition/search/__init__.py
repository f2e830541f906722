"""Queries. An `index` finds the probes that a user names, and then their nearest `neighbours`."""
