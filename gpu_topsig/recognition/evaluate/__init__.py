"""The steps of an evaluation, which starts at `recognition.scoring.evaluate`.

One of the `protocols` gives the rules and the splits. The `selection` says which sequences take part, and what a
matcher may learn from. Each probe is scored in `trials`, and an `evaluation` gives their rates by the `metrics`.
"""
