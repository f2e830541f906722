"""Clips of motion capture, in the formats that people have.

`clips` finds them, and reads each by its table of formats: the angles of `rigs`, the `exports` of capture systems,
the detections of `trackers`, `arrays` and `tables`. `columns` says what the names in a table's header mean.
"""
