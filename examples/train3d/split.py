"""A grouped Conv3D that TensorFlow's CPU kernels can run, to compare Treadle with Keras."""

from typing import Any

import keras
from keras import ops


class SplitConv3D(keras.layers.Conv3D):  # type: ignore[misc]
    """It has the same weights, and takes one convolution for each group."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        parts = (ops.split(tensor, self.groups, -1) for tensor in (inputs, kernel))
        results = [ops.conv(x, w, padding=self.padding) for x, w in zip(*parts, strict=True)]
        return ops.concatenate(results, -1)
