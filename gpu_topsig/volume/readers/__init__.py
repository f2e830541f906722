"""Reads recordings in three dimensions.

`recordings` finds them and reads each. One is either `cameras`, with their `calibrations` and their `masks`,
or `grids_and_clouds`. It may come with one of the `movement_lists`.
"""
