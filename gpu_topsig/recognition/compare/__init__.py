"""Several matchers on the same trials. `run.compare` takes these steps in order:

1. Make a titled row of each matcher and configuration: `rows`.
2. Give every row the store's own sequences and labels, fetching masks for those that need them: `inputs`.
3. Evaluate each row, and keep the trials that all of them have.

The resulting `comparison` tests differences by `statistics`, and writes its table in one of the `formats`.
"""
