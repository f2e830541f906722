"""What the methods share in turning files into arrays and labels.

- Where inputs are: `paths` lists folders and URLs, and `files` holds one input's files and hashes them.
- Archives: `archives` opens zip and tar files, and `packed` follows a path through them.
- Frames: `formats` is the table of formats, which `images`, `png`, `arrays` and `video` decode.
- Labels: `labels` takes them from paths, and `label_tables` from CSV files, which `tables` splits into cells.

`limits` says how large any of these may be.
"""
