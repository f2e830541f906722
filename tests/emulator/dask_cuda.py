"""Stands in for the little of dask-cuda that the package uses. The real one needs NVIDIA's driver."""

from distributed import LocalCluster


def get_n_gpus():
    return 1


class LocalCUDACluster(LocalCluster):
    def __init__(self, preload=(), **options):
        # The real one adds a preload of its own too, after which a nanny ignores the configured ones.
        super().__init__(preload=[*preload, __name__], **options)
