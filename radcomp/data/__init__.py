"""Clean float64 arrays from users' objects, synthetic families and files."""
