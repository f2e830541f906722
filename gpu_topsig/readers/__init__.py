"""What the methods share in turning files into arrays and labels.

- Where inputs are: `places` lists paths and URLs, and `files` holds one input's files and hashes them.
- Archives: `archives` (zip), `tars` and `matlab` open them, and `packed` follows a path through them.
- Frames: `formats` is the table of formats, which `images`, `png`, `arrays`, `pickles` and `video` decode.
- Labels: `labels` takes them from paths, and `label_tables` from tables.

`limits` says how large any of these may be.
"""
