"""What `Forked` processes find ready. Importing it and starting Numba would take each of them seconds."""

from importlib import import_module

from gpu_topsig.backend.devices import CPU
from gpu_topsig.methods.registry import method_named

for library in ("distributed.cli.dask_scheduler", "distributed.cli.dask_worker", "distributed.dashboard.scheduler"):
    import_module(library)
for module in ("tests.support.sweeping", "gpu_topsig.api.run", "gpu_topsig.sweep.cluster_executor", "gpu_topsig.cli"):
    import_module(module)
for self_check in method_named("gait").self_checks():
    self_check(CPU)
