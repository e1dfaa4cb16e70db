"""How many folds are fitted at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import LokyBackend, get_active_backend

from mmm_lib.threads import MOST_THREADS, blas_threads

MEMORY = 4e9  # for all the workers that start unasked
BYTES_PER_PAIR = 100  # what one fold's fit holds for each pair of scans


@contextmanager
def shared_cores(n_jobs: int | None, n_scans: int) -> Iterator[None]:
    """Give joblib `n_jobs` threads.

    Folds side by side are faster than threads within one fold. By default they get the cores that
    linear algebra would have used, or the workers of a surrounding `joblib.parallel_config`.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"Expected --jobs of 1 or more, or -1 for every core; got {n_jobs!r}.")
    settings: dict[str, Any] = {} if n_jobs is None else {"n_jobs": n_jobs}
    if isinstance(get_active_backend()[0], LokyBackend) and effective_n_jobs(None) == 1:
        affordable = max(1, int(MEMORY / BYTES_PER_PAIR / n_scans**2))
        settings = {
            "backend": "threading",
            "n_jobs": n_jobs or min(blas_threads(), MOST_THREADS, affordable),
        }
    with parallel_config(**settings):
        yield
