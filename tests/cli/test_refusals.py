"""Ops that are left out on purpose say so, and name the tensor to feed instead."""

import pytest
from text_graphs import node, placeholder, save


@pytest.mark.parametrize(
    ("op", "family"),
    [
        ("DecodeJpeg", "image decoders"),
        ("ParseExampleV2", "Example records"),
        ("WordpieceTokenizeWithOffsets", "tokenizers"),
        ("QuantizedConv2D", "quantized compute ops"),
    ],
)
def test_feeding_the_tensor_that_a_refusal_names_runs_the_rest(treadle, op, family):
    graph = save(
        placeholder("x"),
        node("first", op, "x"),
        node("last", op, "first"),
        node("y", "Neg", "last:1"),
    )
    error = treadle.fault(graph, "--input", "x=[1]", "--fetch", "y")
    assert family in error
    assert "feed 'last:1'" in error
    assert "'first:0'" not in error
    assert treadle.results(graph, "--input", "last:1=[2.0]", "--fetch", "y")["y"] == [-2]
