"""Questions that take more than one estimate, or more than one bound."""
