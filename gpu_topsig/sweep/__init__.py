"""Plans, batches, schedules and resumes a sweep. `docs/sweeps.md` has the promises that it keeps."""
