"""Features, maps and likely mistakes in a data set."""
