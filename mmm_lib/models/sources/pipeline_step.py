"""What scikit-learn asks of a transformer that is already trained."""

from copy import copy
from typing import Any, Self


class TrainedTransformer:
    """Unlike scikit-learn's own base classes, it is cloned with its weights."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def set_output(self, *, transform: str | None = None) -> Self:
        return self  # the output is always a DataFrame

    def __sklearn_clone__(self) -> Self:
        return copy(self)  # the weights are shared: they are too large to copy for every fold

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags(), requires_fit=False)
