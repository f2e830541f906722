"""Several matchers on the same trials. A store's `compare` takes the first step, and `run.compare` the others:

1. Make a row of the table for each matcher and configuration: `rows`.
2. Give every row the store's own sequences and labels, fetching masks for those that need them: `inputs`.
3. Evaluate each row, and keep the trials that all of them have.

The resulting `comparison` tests differences by `statistics`, and writes its table in one of the `formats`.
"""
