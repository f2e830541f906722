"""The readers' fixtures."""

from tests.readers.conftest import clean as clean
from tests.readers.conftest import frames as frames
