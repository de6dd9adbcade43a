"""R3: review text shapes the embeddings in training, and serving needs only IDs.

Names load on first use, so that `load` and `predict` need nothing but NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

_MODULES = {
    "api": "ablate evaluate explain train update",
    "data.sample": "Sample",
    "errors": "InputError R3Error TrainingError",
    "exporting": "export",
    "method": "R3",
    "network.heads": "Head ReviewHead",
    "network.scorers": "Scorer",
    "reading.inspection": "inspect",
    "reading.reader": "read",
    "serving.model": "Model load",
    "solvers.priors": "ActivityPrior CoRatingPrior TextPrior",
    "solvers.sampler": "Solves",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if TYPE_CHECKING:
    from r3_keras.api import ablate, evaluate, explain, train, update
    from r3_keras.data.sample import Sample
    from r3_keras.errors import InputError, R3Error, TrainingError
    from r3_keras.exporting import export
    from r3_keras.method import R3
    from r3_keras.network.heads import Head, ReviewHead
    from r3_keras.network.scorers import Scorer
    from r3_keras.reading.inspection import inspect
    from r3_keras.reading.reader import read
    from r3_keras.serving.model import Model, load
    from r3_keras.solvers.priors import ActivityPrior, CoRatingPrior, TextPrior
    from r3_keras.solvers.sampler import Solves

__all__ = [
    "R3", "ActivityPrior", "CoRatingPrior", "Head", "InputError", "Model", "R3Error", "ReviewHead",
    "Sample", "Scorer", "Solves", "TextPrior", "TrainingError", "ablate", "evaluate", "explain",
    "export", "inspect", "load", "read", "train", "update",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
