"""How work reaches joblib's workers, here or on a Dask cluster, and this machine's cores."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from mmm_lib.progress import progress

T = TypeVar("T")
Result = TypeVar("Result")
MOST_THREADS = 8
SMALL_STUDY = 500


def run_tasks(
    tasks: Sequence[Any], description: str, n_jobs: int | None, *, at_once: int | None = None
) -> Iterable[Any]:
    """The results of some ``joblib.delayed`` calls, in order, with a progress bar.

    A cluster ignores `n_jobs`; `at_once` limits the tasks that run together there too.
    """
    ahead: int | str = "2*n_jobs"
    if (client := _cluster()) is not None:
        _wait_for_a_worker(client)
        ahead = "all"  # so that workers which join later find tasks
    runner = Parallel(n_jobs, return_as="generator", batch_size=1, pre_dispatch=at_once or ahead)
    return progress(runner(tasks), description, len(tasks))


def local_workers() -> int:
    """How many tasks joblib runs at once in this process or beside it. A cluster counts as one."""
    return effective_n_jobs(None) if _cluster() is None else 1


def _cluster() -> Any:
    return getattr(get_active_backend()[0], "client", None)


def _wait_for_a_worker(client: Any) -> None:
    """joblib gives up after ten seconds, and a scheduler's queue can take days."""
    if not client.nthreads():
        print("Waiting for the cluster's first worker. Press Ctrl+C to stop.", file=sys.stderr)
        client.submit(int, pure=False).result()  # a task, so that an adaptive cluster grows


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a library of its own)

    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    """The threads that linear algebra may use now. At first they follow ``OMP_NUM_THREADS``."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


def blas_limit(threads: int) -> AbstractContextManager[Any]:
    """Hold linear algebra to so many threads, and at least one, within the block."""
    threads = max(threads, 1)
    return _blas().limit(limits=threads) if threads < blas_threads() else nullcontext()


def threads_for(n_people: int) -> AbstractContextManager[Any]:
    """One thread for a small study, where NumPy's and SciPy's threads only wait for each other.

    The limit holds for the whole process, so any thread but the main one leaves it to its caller.
    """
    in_charge = threading.current_thread() is threading.main_thread()
    return blas_limit(1) if in_charge and n_people < SMALL_STUDY else nullcontext()


def side_by_side(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` on each item, in threads. A small decomposition cannot fill two cores."""
    if len(items) == 1:
        function(items[0])
        return
    threads = min(max(blas_threads(), local_workers()), MOST_THREADS)
    with blas_limit(blas_threads() // threads), ThreadPoolExecutor(threads) as pool:
        list(pool.map(function, items))


def one_ahead(function: Callable[[T], Result], items: Iterable[T]) -> Iterator[Result]:
    """As `map`, in order, but a second core computes each result while the last one is used."""
    with blas_limit(blas_threads() // 2), ThreadPoolExecutor(1) as pool:
        waiting = None
        for item in items:
            ready, waiting = waiting, pool.submit(function, item)
            if ready is not None:
                yield ready.result()
        if waiting is not None:
            yield waiting.result()
