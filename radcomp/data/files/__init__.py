"""The readers of data files: source → table → a plan for its columns → arrays."""
