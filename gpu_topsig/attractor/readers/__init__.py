"""Clips of motion capture, in the formats that people have.

`finding` finds them, and `clips` reads one by its table of formats.

- Angles of `bones`, which `upright` stands up: `bvh` and `amc`.
- Positions of `markers`: `c3d`, and the `bare_arrays` of `array_files`.
- Tables: `plain_tables` tells which kind one is, among `marker_tables`, `stacked_headers`, `long_tables` and
  `bare_tables`. `columns` says what the names in a header mean.
- Files that show several people: `keypoints` and `ntu`. They give every detection, and `cleaning` follows one person.
"""
