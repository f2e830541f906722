"""What the Dask dashboard shows."""

import numpy as np

from tests.support.sweeping import FIRST, wait_until


def test_the_dashboard_has_our_stages_span_and_counts(run, data, client):
    (data / FIRST / "005.png").write_bytes(b"")
    run()

    def seen(dask_scheduler):
        activities = {key[-2] for key in dask_scheduler.cumulative_worker_metrics}
        return (
            set(dask_scheduler.task_prefixes),
            activities,
            set(dask_scheduler.extensions["spans"].spans_search_by_tag),
        )

    def counts(dask_worker):
        return [dask_worker.metrics[f"sequences {name}"](dask_worker) for name in ("done", "failed")]

    assert np.sum(list(client.run(counts).values()), axis=0).tolist() == [6, 1]
    wait_until(lambda: {"decode", "align", "barcodes", "vectors", "store"} <= client.run_on_scheduler(seen)[1])
    prefixes, _, spans = client.run_on_scheduler(seen)
    assert {"read", "compute", "write"} <= prefixes
    assert "topsig gait" in spans
