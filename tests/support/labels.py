"""What the tests of labels share."""

from gpu_topsig.readers.labels import find_labels
from tests.support.saved import sources

CASIA = {"subject": "001", "condition": "nm", "take": "01", "view": "090"}


IDS = ["001/walk", "002/walk"]


def labels_at(root, **options):
    return find_labels(sorted(sources(root)), str(root), **options)
