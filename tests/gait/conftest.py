"""What the gait method's tests share."""

import pytest

import gpu_topsig as ts


@pytest.fixture(scope="session")
def mask_store(walks, client, tmp_path_factory):
    """The path of `walks`, ingested. Tests only read it."""
    path = tmp_path_factory.mktemp("ingested") / "masks.zarr"
    ts.ingest(walks, path, client=client, progress=False)
    return path
