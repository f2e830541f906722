"""The steps of an evaluation, which `recognition.scoring.evaluate` takes in order.

One of the `protocols` gives the rules and the splits. The `selection` says which sequences take part, and what a
matcher may learn from. Each probe is scored in `trials`, and the `result` gives their rates by the `metrics`.

`partitions` reads lists of people for a protocol. `open_set` and `views` make two more of the result's tables.
"""
