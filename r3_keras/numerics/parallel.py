"""Ordered, bounded work on threads, for library calls that release the interpreter lock."""

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures


def cores() -> int:
    """The number of cores that this process may use."""
    return os.process_cpu_count() or 1


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For work on `imap`'s threads, which BLAS's own would starve by spinning between calls."""
    import threadpoolctl

    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def imap[Task, Result](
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


@functools.cache
def _helpers(_process: int) -> futures.ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has a pool of its own."""
    return futures.ThreadPoolExecutor(7)


def each[Task](function: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """Does every task, on this thread and lasting helpers: for work of a few milliseconds."""
    pending = collections.deque(tasks)

    def work() -> None:
        while True:
            try:
                task = pending.popleft()
            except IndexError:
                return
            function(task)

    helpers = [_helpers(os.getpid()).submit(work) for _ in range(min(cores(), len(pending), 8) - 1)]
    try:
        work()
    finally:
        pending.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def both[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """What two functions return, which run at the same time."""
    with futures.ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def prefetch[Result](items: Iterable[Result]) -> Iterator[Result]:
    """The same items, none of them None, each made on another thread while the last is in use."""
    source = iter(items)
    for item in imap(lambda _: next(source, None), itertools.count(), threads=1):
        if item is None:
            return
        yield item
