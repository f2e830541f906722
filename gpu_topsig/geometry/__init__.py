"""Figures and cameras in space, and synthetic people to try the methods on.

- `walkers` makes synthetic people out of `capsules`, and films them walking.
- `rig` films them playing tennis, in a ring of calibrated `cameras`.
- `movements` finds where a moving centre of mass starts and stops.
"""
