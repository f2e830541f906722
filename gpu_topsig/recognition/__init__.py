"""Search and evaluation, for any method.

Both start from a `collection` of labelled sequences, which `filters` narrow, and from one of the `matchers`.

A query finds its `probes`, and an `index` gives their nearest neighbours by `search`.

An evaluation follows one of the `protocols`, and `scoring` runs these steps in order:

1. Choose the sequences that take part: `selection`, which knows identical ones by `twins`.
2. Divide them into galleries and probes: `splits`.
3. Choose what a matcher may learn from: `training`.
4. Score each probe against its gallery, or the gallery's `templates`: `trials`.
5. Turn the scores into rates and curves: `evaluation`, `rates` and `metrics`.

`choices` and `grids` do that for several configurations of a store, and `comparison` for several matchers.

To explore a collection, there are its `features`, its `maps`, and its likely `mistakes`, among which `suspects` finds
the wrong labels. Vectors from elsewhere become a collection through `embeddings`, and `questions` has its methods.

An `explanation` sets a probe beside some `matches`, which `explaining` chooses. For one of an evaluation's `misses`,
`replay` first sets the trial up again.
"""
