"""Result files, and their independent check. Nothing here imports JAX. The format is in docs/result-format.md."""
