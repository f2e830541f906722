"""Runs a method over a data set, on a Dask cluster. `docs/guides/update.md` has the promises that it keeps.

`runner` does these steps in order:

1. Find the inputs: `inputs`.
2. Join the cluster that was asked for: `cluster`, `cluster_workers` and `versions`. If none was, `staffing` starts
   one at the first step whose `costs` call for it. Until then the `workers` are this process.
3. Match them with the store's sources and rows, and label them: `enrolment`, with `placing`, `exclusion` and
   `labelling`.
4. Decide which rows need work: `plan` and `changes`, which look at inputs through `inspection`.
5. Feed batches to the workers: `computing` and `schedule`. They run `tasks`, which call the method through
   `batches`, and check a GPU's results with `audits`.
6. Count how the inputs fared, and say so: `outcomes` and `reporting`.

`monitor` feeds the dashboard. `probes` and `verify` compute in the same way, but in this process.
"""
