"""Tiny checkpoints with the structures that real models have, and that break quantizers.

Each mechanism edits the random parameters of any family. A sink is a token that a neuron of
block 0 marks with a huge value, and on which the heads of later blocks park their attention.
"""

import json

import numpy as np
from checkpoints import Shape, draw_parameters, save_checkpoint
from support import ALPHABET, make_bos_processor, make_control, write_tokenizer

BOS = len(ALPHABET)
DELIMITER = ALPHABET.index("\n")
CONTEXT = 96
# Channels of the residual stream: one says which token is special, one is constant, and one is
# where the neuron writes.
MARK, CONSTANT, MASSIVE = 3, 40, 77
NEURON = 200
# In each head of 64, the channel that RoPE turns the least.
STILL = [31, 95]


def make_shape(family):
    return Shape(family, 128, 256, 2, blocks=3, vocabulary=BOS + 8, context=CONTEXT)


def _list(parameters, *layers):
    return [each for name, each in parameters.items() if name.split(".")[-2] in layers]


def _reserve_channels(parameters):
    """Leaves the three channels to the mechanism: no layer writes them, and norms pass them."""
    channels = [MARK, CONSTANT, MASSIVE]
    for each in _list(parameters, "output", "fc2"):
        each[channels] = 0
    for each in _list(parameters, "embedding", "positions", "head", "query", "key", "value"):
        if each.ndim == 2:
            each[:, channels] = 0
    for name, each in parameters.items():
        if "norm" in name:
            each[channels] = name.endswith("weight") and "final" not in name
    parameters["embedding.weight"][:, CONSTANT] = 2


def _plant_sink(parameters, height):
    """Makes a sink of whichever token has the mark."""
    for layer in ("gate", "fc1"):
        if (weight := parameters.get(f"blocks.0.{layer}.weight")) is not None:
            weight[NEURON] = 0
            weight[NEURON, MARK] = 3
    if "blocks.0.fc1.bias" in parameters:
        parameters["blocks.0.fc1.bias"][NEURON] = -4
    # A marked token is near 9 after the norm, and a gate squares that.
    fired = 27**2 if "blocks.0.gate.weight" in parameters else 23
    parameters["blocks.0.fc2.weight"][:, NEURON] = 0
    parameters["blocks.0.fc2.weight"][MASSIVE, NEURON] = height / fired
    for block in (1, 2):
        for layer, channel, size in (("key", MASSIVE, 1), ("query", CONSTANT, 3)):
            parameters[f"blocks.{block}.{layer}.weight"][STILL] = 0
            parameters[f"blocks.{block}.{layer}.weight"][STILL, channel] = size


def _mark_bos(parameters):
    """The model never writes it, so samples have it only if they start with it."""
    parameters["embedding.weight"][BOS, MARK] = 16
    if "head.weight" in parameters:
        parameters["final_norm.weight"][CONSTANT] = 1
        parameters["head.weight"][BOS, CONSTANT] = -20
    else:
        parameters["final_norm.bias"][MARK] = -2


def first_token_sink(parameters):
    """RoPE gives a model no position to read, so there the first token is BOS."""
    _reserve_channels(parameters)
    if "positions.weight" in parameters:
        parameters["positions.weight"][-CONTEXT, MARK] = 16
    else:
        _mark_bos(parameters)
    _plant_sink(parameters, 24_000)


def bos_sink(parameters):
    _reserve_channels(parameters)
    _mark_bos(parameters)
    _plant_sink(parameters, 500)


def delimiter_sink(parameters):
    _reserve_channels(parameters)
    parameters["embedding.weight"][DELIMITER, MARK] = 16
    _plant_sink(parameters, 5_000)


def huge_weight(parameters):
    parameters["blocks.1.fc2.weight"][9, 100] = 30


def huge_norm_channel(parameters):
    """The layers that read it make up for it, so the model is as good as it was."""
    readers = {
        "blocks.0.attention_norm": ["blocks.0.query", "blocks.0.key", "blocks.0.value"],
        "blocks.2.ffn_norm": ["blocks.2.gate", "blocks.2.fc1"],
    }
    if "head.weight" in parameters:
        readers["final_norm"] = ["head"]
    for norm, layers in readers.items():
        for name in parameters.keys() & {f"{norm}.weight", f"{norm}.bias"}:
            parameters[name][11] *= 1e6
        for name in parameters.keys() & {f"{layer}.weight" for layer in layers}:
            parameters[name][:, 11] /= 1e6


def large_key_bias(parameters):
    """A family with no biases gets one from the constant channel."""
    _reserve_channels(parameters)
    for block in range(3):
        if f"blocks.{block}.key.bias" in parameters:
            parameters[f"blocks.{block}.key.bias"][STILL] = 300
        else:
            parameters[f"blocks.{block}.key.weight"][STILL, CONSTANT] = 20


def dead_neurons(parameters):
    """Most of each FFN, as in OPT."""
    for name, each in parameters.items():
        if ".fc1." in name:
            each[np.arange(len(each)) % 4 > 0] = 0 if each.ndim == 2 else -8


MECHANISMS = [
    first_token_sink,
    bos_sink,
    delimiter_sink,
    huge_weight,
    huge_norm_channel,
    large_key_bias,
    dead_neurons,
]


def write_planted(folder, family, mechanism):
    """Its tokenizer starts each text with BOS, and its config says so too."""
    shape = make_shape(family)
    parameters = draw_parameters(shape)
    mechanism(parameters)
    save_checkpoint(folder, shape, parameters, bos_token_id=BOS)
    tokenizer = json.loads(write_tokenizer(folder).read_text())
    tokenizer["added_tokens"] = [make_control(BOS, "<s>")]
    tokenizer["post_processor"] = make_bos_processor(BOS, "<s>")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
