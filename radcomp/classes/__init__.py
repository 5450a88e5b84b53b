"""The mathematics of each function class, a file each. Nothing here imports JAX."""
