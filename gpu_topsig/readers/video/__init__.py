"""From a video to the masks of one person. `people.find_person` is the way in.

1. `decoding` and `frames` give any part of any frame, at any size, straight from the decoder's planes.
2. A coarse pass stabilises the video at a small size, and tracks what differs from the `background`.
3. `subtraction` chooses the person, outlines them in a second pass, and refuses masks that are in doubt.
4. Or else a model or a function (`segmenters`) says which pixels are the person.
"""
