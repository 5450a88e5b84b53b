"""The classes written out a second time in plain NumPy, so that checking a result need not trust the search."""
