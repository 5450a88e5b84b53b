"""Other people's models as function classes: JAX pytrees, and the weights of trained networks."""
