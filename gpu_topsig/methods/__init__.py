"""What a method is, and how one is found by its name. The methods themselves are `gait`, `attractor` and `volume`."""
