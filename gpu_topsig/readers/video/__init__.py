"""From a video to the masks of one person. `people.find_person` is the way in.

1. `decoding` and `frames` give any part of any frame, at any size, straight from the decoder's planes.
2. `survey` goes through the video at a small size, `steadying` it, and follows what differs from the empty `scene`.
3. `outlines` goes through it again, and looks closely only near the person.
4. `subtraction` chooses whom to outline, and refuses masks that other evidence does not bear out.
5. Or else a model or a function (`segmenters`) says which pixels are the person, as `following` asks it to.
"""
