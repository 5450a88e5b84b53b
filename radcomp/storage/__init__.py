"""Result files and chunks. Nothing here imports JAX."""
