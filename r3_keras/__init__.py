"""R3: review text shapes the embeddings in training, and serving needs only IDs.

Names load on first use, so that `load` and `predict` need nothing but NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_MODULES = {
    "api.ablation": "ablate",
    "api.evaluating": "evaluate",
    "api.explaining": "explain",
    "api.forgetting": "forget",
    "api.loading": "load",
    "api.networks": "build fit",
    "api.training": "train",
    "api.updating": "update",
    "data.sample": "Sample",
    "errors": "InputError R3Error TrainingError",
    "api.exporting": "export",
    "network.heads": "Head",
    "paper.rating_head": "Scorer",
    "paper.review_head": "ReviewHead",
    "lists.method": "Lists",
    "ratings.sampler": "Solves",
    "reading.inspection": "inspect",
    "reading.reader": "read",
    "model.model": "Model",
    "ratings.priors": "CoRatingPrior TextPrior",
    "api.presets": "R3",
    "paper.variants.topics": "TopicHead",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if TYPE_CHECKING:
    from r3_keras.api.ablation import ablate
    from r3_keras.api.evaluating import evaluate
    from r3_keras.api.explaining import explain
    from r3_keras.api.exporting import export
    from r3_keras.api.forgetting import forget
    from r3_keras.api.loading import load
    from r3_keras.api.networks import build, fit
    from r3_keras.api.presets import R3
    from r3_keras.api.training import train
    from r3_keras.api.updating import update
    from r3_keras.data.sample import Sample
    from r3_keras.errors import InputError, R3Error, TrainingError
    from r3_keras.lists.method import Lists
    from r3_keras.model.model import Model
    from r3_keras.network.heads import Head
    from r3_keras.paper.rating_head import Scorer
    from r3_keras.paper.review_head import ReviewHead
    from r3_keras.paper.variants.topics import TopicHead
    from r3_keras.ratings.priors import CoRatingPrior, TextPrior
    from r3_keras.ratings.sampler import Solves
    from r3_keras.reading.inspection import inspect
    from r3_keras.reading.reader import read

__all__ = [
    "R3", "CoRatingPrior", "Head", "InputError", "Lists", "Model", "R3Error", "ReviewHead",
    "Sample", "Scorer", "Solves", "TextPrior", "TopicHead", "TrainingError", "ablate", "build",
    "evaluate", "explain", "export", "fit", "forget", "inspect", "load", "read", "train",
    "update",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
