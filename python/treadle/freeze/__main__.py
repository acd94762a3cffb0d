"""Turns a model into a frozen graph that Treadle runs.

Before it writes the file, it runs the model in TensorFlow and the graph in Treadle, and compares.
"""

from __future__ import annotations

import argparse
import logging
import os
import sys

import numpy as np

from .. import Error, TensorInfo
from . import Summary, freeze
from ._check import TOLERANCE
from ._request import Tolerance, blaming

PROGRAM = "python -m treadle.freeze"


def shape(text: str) -> tuple[str, list[int | None]]:
    name, equals, listed = text.rpartition("=")
    sizes = listed.split(",") if listed else []
    if not equals or not all(size == "?" or size.isdecimal() for size in sizes):
        raise ValueError(text)
    return name, [None if size == "?" else int(size) for size in sizes]


def tolerance(text: str) -> Tolerance:
    if text == "auto":
        return "auto"
    if not float(text) >= 0:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a SavedModel, .keras or .h5 file, or TensorFlow 1 checkpoint",
    )
    add("path", metavar="OUT.pb", help="appears whole or not at all; --trainable: a folder")
    add(
        "--fetch",
        action="append",
        default=[],
        dest="fetches",
        metavar="NAME",
        help="an output to keep; a checkpoint needs one, and other models keep all by default",
    )
    add(
        "--shape",
        action="append",
        default=[],
        type=shape,
        dest="shapes",
        metavar="NAME=?,3,4",
        help="fix sizes that the model leaves open; ? stays open",
    )
    add("--signature", metavar="KEY", help="of a SavedModel; default: serving_default")
    add(
        "--train-step",
        action="store_true",
        help="write a Keras model's loss and gradients, with its weights as feeds",
    )
    add(
        "--trainable",
        action="store_true",
        help="write a compiled Keras model as a SavedModel that treadle.Model can train",
    )
    add("--loss", metavar="NAME", help="a Keras loss, in place of the one that was compiled in")
    add = parser.add_argument_group("the check").add_argument
    add("--inputs", metavar="FILE.npz", help="inputs by name; the others are random")
    add(
        "--tolerance",
        type=tolerance,
        default="auto",
        metavar="X",
        help=f"relative to an output's largest value; default: {TOLERANCE:g}, or more for a "
        "model that computes in 16 bits",
    )
    add("--no-check", action="store_const", const=None, dest="tolerance", help="skip it")
    return parser.parse_args()


def describe(tensor: TensorInfo) -> str:
    sizes = ",".join("?" if size is None else str(size) for size in tensor.shape or ())
    return " ".join(filter(None, [tensor.dtype, "" if tensor.shape is None else f"[{sizes}]"]))


def report(summary: Summary, path: str) -> None:
    width = max(len(tensor.name) for tensor in summary.inputs + summary.outputs)
    for title, tensors in ("Inputs", summary.inputs), ("Outputs", summary.outputs):
        print(f"{title}:")
        for tensor in tensors:
            print(f"  {tensor.name:{width}}  {describe(tensor)}{', optional' * tensor.has_default}")
    if summary.error is None:
        print(f"Wrote {path}, unchecked.")
    else:
        print(f"Wrote {path}. Treadle and TensorFlow differ by {summary.error:.1e} at most.")


def main() -> None:
    options = vars(parse_arguments())
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # A GPU would trace to ops that only it has, and round differently.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.WARNING)  # TensorFlow's, of its own deprecated functions
    try:
        if options["inputs"]:
            with blaming(f"cannot read {options['inputs']}"):
                options["inputs"] = np.lib.npyio.NpzFile(options["inputs"])
        report(freeze(**options | {"shapes": dict(options["shapes"])}), options["path"])
    except Error as error:
        sys.exit(f"{PROGRAM}: {error}")


if __name__ == "__main__":
    main()
