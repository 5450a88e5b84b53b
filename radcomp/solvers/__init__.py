"""The supremum for given signs: one algorithm a file."""
