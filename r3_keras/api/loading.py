"""Opens a model folder."""

import contextlib
import pathlib
from collections.abc import Callable

from r3_keras.model.model import Model
from r3_keras.storage import files, folder


def load(path: files.Path) -> Model:
    """Opens a model folder. This needs only NumPy, unless the scorer could not fold."""
    return Model.from_stored(folder.load(path))


def changed(
    given: Model | files.Path, out: files.Path | None, change: Callable[[Model], Model]
) -> Model:
    """Changes a model or a folder's. Any folder `out` is locked first, and saved to last."""
    # Links are followed once, so that one switched meanwhile cannot send the result elsewhere.
    given = given if isinstance(given, Model) else pathlib.Path(given).resolve()
    out = None if out is None else pathlib.Path(out).resolve()
    with contextlib.nullcontext() if out is None else folder.writing(out):
        result = change(given if isinstance(given, Model) else load(given))
        if out is not None:
            result.save(out)
    return result
