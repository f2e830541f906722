"""Helpers that run inside a page's kernel, in cells that the reader does not see."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path


def enter_new_folder() -> None:
    """Give the page an empty folder to work in."""
    os.chdir(tempfile.mkdtemp())


def copy_here(folder: str) -> None:
    """Give the page its own copy of a folder, which it may change."""
    shutil.copytree(folder, Path(folder).name)


def run_shell(commands: str) -> None:
    """Run commands until one fails, and print all that they say."""
    # The kernel forces colour, which would have the progress bar draw itself again and again.
    environment = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    finished = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if finished.returncode:
        raise RuntimeError(f"{commands}\nexited with {finished.returncode}:\n{finished.stdout}")
    for line in finished.stdout.strip("\n").splitlines():
        print(line.rstrip())
