from tests.support.sweeping import data, run, store

__all__ = ["data", "run", "store"]
