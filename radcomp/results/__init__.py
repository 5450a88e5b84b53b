"""``Estimate``, on top of a record, storage and the bounds: how one is asked for, shown, resumed and verified."""
