"""The Keras side. Importing it loads the back end without its start-up messages."""

import gc
import os
import sys


def _import_quietly() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "keras" in sys.modules:
        return
    # TensorFlow's libraries write to the descriptor before they read the setting above.
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    collecting = gc.isenabled()
    try:
        gc.disable()  # The import makes a million lasting objects; scanning them is wasted time.
        os.dup2(nowhere, 2)
        import keras  # noqa: F401
    finally:
        if collecting:
            gc.enable()
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


_import_quietly()
