"""The Zarr formats. `docs/store.md` describes them."""
