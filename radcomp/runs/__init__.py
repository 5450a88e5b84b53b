"""A job, the one driver that solves it, the plain record of its draws, and the confidence limits of that record."""
