"""The Zarr format, which `docs/reference/store-format.md` describes.

From the bottom up: `files` and `checksums`, then `sources`, `attributes` and `edition`, then `arrays`, `table`,
`layout` and `catalogue`, which `root` makes into a store. `results` reads one, and `identity` says which inputs are
the same.

`writing` opens one for a change, under a `lease`, once `damage` has been found and `repair` has mended it.
`erasing` and `merging` do their work through `rewriting`.
"""
