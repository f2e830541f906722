"""Reads recordings in three dimensions.

`recordings` finds them and reads each. One is either `cameras`, with their `calibrations`, or `grids_and_clouds`.
"""
