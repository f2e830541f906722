"""Files to arrays and labels."""
