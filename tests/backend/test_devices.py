import numpy as np

from gpu_topsig.backend.devices import CPU


def test_running_out_of_memory_splits_the_batch():
    def compute(span):
        if span.stop - span.start > 3:
            raise MemoryError
        return list(range(span.start, span.stop))

    assert np.concatenate(CPU.map_batches(compute, np.ones(11))).tolist() == list(range(11))
