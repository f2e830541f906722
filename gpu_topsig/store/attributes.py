"""Goes once its importers have moved to `root`."""

from gpu_topsig.store.root import SourceFolder, read_attributes, sources_record

__all__ = ["SourceFolder", "read_attributes", "sources_record"]
