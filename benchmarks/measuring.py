"""Clocks and a memory gauge for the benchmarks."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from unittest.mock import patch

import psutil

T = TypeVar("T")


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """The result, and the shortest wall time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


@contextmanager
def clocked(owner: object, name: str) -> Iterator[list[float]]:
    """Yield a list that receives the seconds of each call to ``owner.name``."""
    function, calls = getattr(owner, name), []

    def wrapper(*arguments: Any, **options: Any) -> Any:
        result, seconds = timed(lambda: function(*arguments, **options))
        calls.append(seconds)
        return result

    with patch.object(owner, name, wrapper):
        yield calls


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Yield a list whose one item is the peak resident bytes of this process and its children."""
    peak, done, own = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.Error):
                family = [own, *own.children(recursive=True)]
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
