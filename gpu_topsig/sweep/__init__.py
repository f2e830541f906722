"""Runs a method over a data set, on a Dask cluster. `docs/guides/update.md` has the promises that it keeps.

`run.sweep` takes each input from its files to its row of the store:

1. `inputs` finds it, through the method's reader, and will load it when a task asks.
2. `register` gives it a row and labels.
3. `plan` skips it if its row is up to date.
4. `schedule` puts it in a batch.
5. `tasks` read, compute and write the batch.

Tasks run on one of the `executors`: this process, or else a `cluster_executor` on the workers that `cluster` starts
or joins. `probes`, `revisit` and `verify` read inputs in this process, outside any sweep.
"""
