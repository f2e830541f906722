"""Finding the figure in pictures, for any method that reads masks or video.

- `foreground` says which pixels are foreground, and `crop` cuts each frame down to its figure.
- `tracking` follows one person among several, by their `boxes`.
- `passes` splits a recording where nobody is in view.
- `quality` scores how much the result looks like one figure in motion.
"""
