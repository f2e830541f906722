"""Following things from frame to frame."""

from gpu_topsig.masks.boxes import Box
from gpu_topsig.masks.tracking import Thing, Tracker


def test_a_walker_who_steps_out_of_the_shade_keeps_one_track():
    tracker = Tracker()
    for frame in range(30):
        colour = (50, 10, 15) if frame < 7 else (100, 70, 80)
        walker = Thing(Box(175 - 3 * frame, 20, 215 - 3 * frame, 110), colour)
        leaf = Thing(Box(300, 10, 305, 15), (0, 90, 0))
        tracker.add(frame, [walker, leaf])
    assert [len(track) for track in tracker.tracks] == [30, 30]
