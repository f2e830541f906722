"""The Zarr format, which `docs/reference/store-format.md` describes.

From the bottom up: `files`, `table` and `layout`, which `root` makes into a store. `migrate` knows the earlier formats.
`results` reads a store, and `sources` says which inputs and data sets are the same.

`writing` opens one for a change, once `repair` has mended it. `erase` and `merge` do their work through `rewrite`.
"""
