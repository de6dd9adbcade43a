"""The Keras parts that models share. Take `keras` from here, where it loads without its chatter."""

import contextlib
import gc
import os
import re
import sys
import tempfile
from collections.abc import Iterator

from absl import logging

_SKIPPED_GPU = re.compile(
    r"(Cannot dlopen some GPU|Skipping registering GPU|Ignoring visible gpu).*"
)


@contextlib.contextmanager
def only_gpu_warnings() -> Iterator[None]:
    """Of what TensorFlow's libraries write to standard error, passes on why they skip a GPU."""
    kept = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
        log.seek(0)
        for found in _SKIPPED_GPU.finditer(log.read()):
            logging.warning("TensorFlow: %s", found[0])


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
# Either back end would take most of a GPU's memory at once, and leave none for a second process.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
_was_collecting = gc.isenabled()
gc.disable()  # The import makes a million lasting objects; scanning them is wasted time.
try:
    with only_gpu_warnings():
        import keras
        from keras import ops

        if keras.backend.backend() == "tensorflow":
            sys.modules["tensorflow"].config.list_physical_devices()
finally:
    if not gc.get_freeze_count():  # This files them as old without a scan.
        gc.freeze()
        gc.unfreeze()
    if _was_collecting:
        gc.enable()

__all__ = ["keras", "ops"]
