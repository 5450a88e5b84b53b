"""What everything else stands on. Importing it does not load JAX."""
