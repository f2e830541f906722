"""Several matchers on the same trials. `running` takes these steps in order:

1. Read what the user asked for (`entries`), make a row of each matcher and configuration (`rows`), and name
   them (`titles`).
2. Fetch the inputs again for the matchers of an ingested store: `ingested`.
3. Give every row the store's own sequences and labels: `aligning`.
4. Evaluate each row, and keep the trials that all of them have.

The `result` finds paired differences by `statistics`, and its table is laid out by `printing` for the `formats`.
"""
