"""The geometry that methods share, and synthetic figures to try them on.

- `foreground` and `figure` find the figure in a picture.
- `movements` finds where a moving centre of mass starts and stops.
- `walkers` makes synthetic people out of `capsules`, and films them walking.
- `rig` films them playing tennis, in a ring of calibrated `cameras`.
"""
