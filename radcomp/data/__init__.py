"""From files and users' objects to clean float64 arrays."""
