"""Opens a model folder."""

import contextlib
from collections.abc import Callable

from r3_keras import errors
from r3_keras.data import factors, facts, ids
from r3_keras.model import model
from r3_keras.storage import files, folder


def load(path: files.Path) -> model.Model:
    """Opens a model folder. This needs only NumPy, unless the scorer could not fold."""
    info, parts = folder.load(path)
    stored = parts.pop("serving")
    try:
        users, items = (ids.IdIndex.from_array(stored[side]) for side in ("users", "items"))
        stars: factors.RatingPredictor | None = None
        if "keras" in stored:
            from r3_keras.paper.variants import predictor

            stars = predictor.NetworkPredictor.from_arrays(users, items, stored)
        elif "scale" in stored:
            stars = factors.FactorModel.from_arrays(users, items, stored)
        return model.Model(users, items, stars, facts.Facts.from_json(info), parts)
    except (KeyError, TypeError, AttributeError) as error:
        raise errors.InputError(f"{path} is damaged ({error}); copy it again.") from error


def changed(
    given: model.Model | files.Path,
    out: files.Path | None,
    change: Callable[[model.Model], model.Model],
) -> model.Model:
    """Changes a model or a folder's. Any folder `out` is locked first, and saved to last."""
    with contextlib.nullcontext() if out is None else folder.writing(out):
        result = change(given if isinstance(given, model.Model) else load(given))
        if out is not None:
            result.save(out)
    return result
