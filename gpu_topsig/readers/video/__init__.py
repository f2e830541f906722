"""From a video to the masks of one person. `people.find_person` is the way in.

1. `decoding` and `frames` give any part of any frame, at any size, straight from the decoder's planes.
2. `survey` goes through the video at a small size. It undoes the camera's movement (`steadying`), learns the empty
   scene and each frame's exposure (`scene`), and follows what differs from the scene (`differences`),
   including `clothes` that look like shade.
3. `outlines` goes through it again, and looks closely only near the person. It leaves out their `shadows`.
4. Or else a model or a function (`segmenters`) says which pixels are the person, as `following` asks it to.
5. Frames that do not show the whole person, and only them, are dropped (`soundness`).
"""
