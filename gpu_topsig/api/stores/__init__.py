"""What users can do with an opened store, in a class for each kind of task. `SignatureStore` joins them.

Recognition and plots are imported late, so that opening a store stays quick.
"""
