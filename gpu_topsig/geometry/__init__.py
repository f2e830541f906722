"""From pictures to figures: cropping, aligning, and synthetic people."""
