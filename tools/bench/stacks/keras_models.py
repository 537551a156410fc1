"""Stock Keras models: ResNet-50, some training, an LSTM and an FFT."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from steps import run_steps

tf.config.experimental.enable_tensor_float_32_execution(False)
layers = tf.keras.layers


def noise(*shape: int) -> Any:
    return np.random.RandomState(0).standard_normal(shape).astype("float32")


def with_fixed_weights(model: Any) -> Any:
    random = np.random.RandomState(1)
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(
                (random.standard_normal(weight.shape) / np.sqrt(np.prod(weight.shape[:-1]))).astype("float32")
            )
    return model


def resnet() -> Any:
    model = tf.keras.applications.ResNet50(weights=None, classifier_activation=None)
    return with_fixed_weights(model)(noise(1, 224, 224, 3))


def train() -> Any:
    features = [layers.Conv2D(16, 3, activation="relu"), layers.BatchNormalization(), layers.MaxPool2D()]
    features.append(layers.Conv2D(32, 3, activation="relu"))
    model = tf.keras.Sequential([layers.Input((28, 28, 1)), *features, layers.Flatten(), layers.Dense(10)])
    with_fixed_weights(model).compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return tf.constant([model.train_on_batch(noise(32, 28, 28, 1), np.arange(32) % 10) for _ in range(3)])


def lstm() -> Any:
    return with_fixed_weights(tf.keras.Sequential([layers.Input((20, 32)), layers.LSTM(64)]))(noise(4, 20, 32))


def fft() -> Any:
    return tf.abs(tf.signal.rfft2d(noise(256, 256)))


def on_gpu(step: Callable[[], Any]) -> Callable[[], bytes]:
    def run() -> bytes:
        if not tf.config.list_physical_devices("GPU"):
            raise SystemExit("TensorFlow sees no GPU")
        with tf.device("GPU:0"):
            return bytes(step().numpy().tobytes())

    return run


# The autotuner may choose other convolutions in each run.
run_steps({step.__name__: on_gpu(step) for step in (resnet, train, lstm, fft)}, unstable=("resnet", "train"))
