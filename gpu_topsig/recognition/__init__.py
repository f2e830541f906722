"""Search and evaluation, for any method. Start at `collection`, which has the calls that users make.

| to follow | read |
|---|---|
| A query | `search/`, from `index` |
| Naming a person, or a stranger | `search/watchlist` |
| An evaluation | `scoring`, which takes the steps in `evaluate/` |
| A comparison, which only a store makes | `compare/`, from `run` |
| An explanation | `explain/` |
| Features, maps and mistakes | `explore/` |

All of them work on labelled `sequences`, which `filters` narrow, with one of the `matchers`. Those are a store's, whose
`configurations` are chosen among, or come from elsewhere, and are checked by `embeddings` or `precomputed`.
"""
