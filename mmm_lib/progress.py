"""Progress bars that show in a terminal and stay out of logs and stored notebooks."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, desc=description, total=total, disable=None, leave=False, delay=1)
