"""The `topsig` command on an emulated card: `python -m tests.emulator run walks walks.zarr --device gpu`."""

import sys

from gpu_topsig.cli import main
from tests import emulator

if __name__ == "__main__":
    if emulator.why_unavailable():
        sys.exit(f"Error: {emulator.why_unavailable()}.")
    emulator.install()
    main()
