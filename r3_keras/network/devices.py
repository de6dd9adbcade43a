"""Where Keras runs: one device, all local GPUs, or several hosts."""

import functools
import json
import os
from collections.abc import Callable
from typing import Any

from r3_keras import errors
from r3_keras.network import keras
from r3_keras.numerics import machine
from r3_keras.numerics.arrays import Array, Tensor


def on_tensorflow() -> bool:
    """Whether TensorFlow is the back end, as it is by default."""
    return keras.backend.backend() == "tensorflow"


def _gpus() -> list[str]:
    if not on_tensorflow():
        import jax

        chosen = [jax.config.jax_default_device] if jax.config.jax_default_device else jax.devices()
        return [device.device_kind for device in chosen if device.platform == "gpu"]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [detail.get("device_name", "GPU") for detail in details]


def name() -> str:
    """The device and back end that a network runs on."""
    gpus = _gpus()
    return f"{gpus[0] if gpus else machine.processor()}, Keras on {keras.backend.backend()}"


def on_cpu() -> bool:
    """Whether a network runs on the CPU."""
    return not _gpus()


def select(device: str) -> None:
    """Applies "auto" (a GPU if one is visible), "cpu" or "gpu". Call it before any network runs."""
    errors.one_of(("auto", "cpu", "gpu"), device=device)
    if device == "gpu" and not _gpus():
        raise errors.InputError(
            'No GPU is visible. Install the CUDA build with `pip install ".[gpu]"` and check '
            "`nvidia-smi`, or choose the device cpu."
        )
    if device == "cpu" and not on_tensorflow():
        import jax

        jax.config.update("jax_default_device", jax.devices("cpu")[0])
    elif device == "cpu" and _gpus():
        import tensorflow as tf

        tf.config.set_visible_devices([], "GPU")


@functools.cache
def strategy() -> Any:
    """The hosts of `TF_CONFIG` if it is set, or else every local GPU (or logical CPU)."""
    if not on_tensorflow():
        raise errors.InputError("distribute needs the TensorFlow back end; unset KERAS_BACKEND.")
    import tensorflow as tf

    if os.environ.get("TF_CONFIG"):
        try:
            config = json.loads(os.environ["TF_CONFIG"])
            config["cluster"][config["task"]["type"]][int(config["task"]["index"])]
        except (ValueError, LookupError, TypeError) as error:
            raise errors.InputError(
                f"TF_CONFIG must be JSON with a cluster and a task in it ({error!r})."
            ) from error
        return tf.distribute.MultiWorkerMirroredStrategy()
    local = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in local])


def is_chief(distribute: bool) -> bool:
    """Whether this process is the one that saves."""
    return not distribute or bool(strategy().extended.should_checkpoint)


def compiled(model: keras.Model) -> Callable[[Tensor], Array]:
    """The model as an XLA-compiled function, which waits for the device and returns NumPy."""
    if not on_tensorflow():
        return model.predict_on_batch
    import tensorflow as tf

    function = tf.function(
        lambda inputs: model(inputs, training=False), jit_compile=True, autograph=False
    )
    return lambda inputs: function(inputs).numpy()
