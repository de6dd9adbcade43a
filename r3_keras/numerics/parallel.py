"""Ordered, bounded work on threads, for library calls that release the interpreter lock."""

import collections
import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For work on `imap`'s threads, which BLAS's own would starve by spinning between calls."""
    import threadpoolctl

    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def imap(
    function: Callable[[Task], Result], tasks: Iterable[Task], *, threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, with at most one task more than there are threads under way."""
    threads = threads or min(cores(), 8)
    pending: collections.deque[futures.Future[Result]] = collections.deque()
    with futures.ThreadPoolExecutor(threads) as pool:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch(items: Iterable[Result]) -> Iterator[Result]:
    """The same items, none of them None, each made on another thread while the last is in use."""
    source = iter(items)
    for item in imap(lambda _: next(source, None), itertools.count(), threads=1):
        if item is None:
            return
        yield item
