import numpy as np
import pytest

from tests.support.recognition_data import labelled, numbered, signatures_of, stored


@pytest.fixture(scope="package")
def with_bags(tmp_path_factory):
    """A bag changes the same few counts for everyone, by an amount that swamps who they are."""
    labels = labelled(subject=numbered(12), condition=["bag", "nm"], take=["01", "02"])
    counts = signatures_of(labels["subject"])
    loads = np.random.default_rng(0).integers(20, 300, len(labels)) * (labels["condition"] == "bag").to_numpy()
    counts[..., :2] += loads[:, None, None, None]
    return stored(tmp_path_factory.mktemp("bags") / "s.zarr", labels, counts, counts[..., :4])
