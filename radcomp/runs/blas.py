"""When NumPy's products get only one thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from radcomp.runs.job import Job

FEW_SIGNS, FEW_NUMBERS = 2**14, 2**18
FEW_ROWS = 2048
"""Within all these sizes NumPy's products gain little from threads, even those with a Gram matrix."""
_libraries = cache(ThreadpoolController)
_limiting = threading.Lock()


@contextmanager
def quiet_blas(job: Job) -> Iterator[None]:
    """Run BLAS on one thread during a small job. After each product its idle threads spin, on cores that XLA needs.

    The setting is the process's, so of several runs at once only the first changes it and puts it back.
    """
    is_small = job.shape[0] <= FEW_ROWS and job.size <= FEW_SIGNS and job.data.size <= FEW_NUMBERS
    with ExitStack() as stack:
        if is_small and _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield
