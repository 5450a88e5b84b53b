"""The one driver, and its result."""
