"""From pictures to the cropped masks of one figure."""
