"""The three-branch 3-D network of the thread-limit report, in Keras. This needs TensorFlow.

python examples/train3d/network.py eeg.keras
python -m treadle.freeze eeg.keras model/ --trainable
"""

import sys
from typing import Any

import keras
from keras import layers

SIGNAL = 7, 6, 240, 1  # rows and columns of electrodes, samples, channels
TAPS = 62, 125, 250
CLASSES = 4


def build(grouped: Any = layers.Conv3D) -> Any:
    """`grouped` is the class of the convolutions that have groups."""

    def normalize(x: Any) -> Any:
        return layers.BatchNormalization(momentum=0.8)(x)

    def activate_and_pool(x: Any, samples: int) -> Any:
        return layers.AveragePooling3D((1, 1, samples))(layers.ELU()(normalize(x)))

    def branch(x: Any, taps: int) -> Any:
        x = normalize(layers.Conv3D(8, (1, 1, taps), padding="same", use_bias=False)(x))
        limit = keras.constraints.MaxNorm(1.0, axis=[0, 1, 2, 3])
        x = grouped(16, (7, 6, 1), groups=8, use_bias=False, kernel_constraint=limit)(x)
        x = activate_and_pool(x, 4)
        x = grouped(16, (1, 1, 16), groups=16, padding="same", use_bias=False)(x)
        x = activate_and_pool(layers.Conv3D(16, 1, use_bias=False)(x), 8)
        limit = keras.constraints.MaxNorm(0.5)
        return layers.Dense(CLASSES, kernel_constraint=limit)(layers.Flatten()(x))

    signal = keras.Input(SIGNAL, name="signal")
    logits = layers.Add()([branch(signal, taps) for taps in TAPS])
    model = keras.Model(signal, layers.Softmax(name="probabilities")(logits))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


if __name__ == "__main__":
    build().save(sys.argv[1])
