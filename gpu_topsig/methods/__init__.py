"""What a method is, and how one is found by its name. Ours are `gait`, `attractor`, `volume` and `shape`."""
