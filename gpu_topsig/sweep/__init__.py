"""Runs a method over a data set on a Dask cluster. `docs/sweeps.md` has the promises that it keeps.

`runner` does these steps in order:

1. Find the inputs: `inputs`.
2. Start or join a cluster: `cluster` and `workers`.
3. Decide which rows need work: `plan` and `changes`.
4. Feed batches to the workers: `schedule`. They run `tasks`, which call the method through `batches`.
5. Count how the inputs fared: `outcomes`.

`monitor` feeds the dashboard. `probes` and `verify` compute in the same way, but in this process.
"""
