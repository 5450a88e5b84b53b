"""pandas' parser of delimited text, which reads a large file a chunk at a time."""

from collections.abc import Iterator
from typing import IO, Any


def is_lax() -> bool:
    """Before 3.1, pandas drops the surplus cells of a row that starts a chunk, and by default can miss the last bit."""
    import pandas as pd

    return tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


def frames(stream: IO[str], **settings: Any) -> Iterator[Any]:
    """The chunks, with every number rounded correctly. Where pandas ``is_lax``, the caller must count the cells."""
    import pandas as pd

    return pd.read_csv(stream, **settings, **({"float_precision": "round_trip"} if is_lax() else {}))
