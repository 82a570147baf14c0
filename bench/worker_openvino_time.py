"""Times one exported model and prints its Speed as JSON. Runs in OpenVINO's environment."""

import json
import statistics
import sys
import time
from dataclasses import asdict

import numpy as np
import openvino as ov
from engine import REPETITIONS, Speed


def step(start: int, count: int) -> dict[str, ov.Tensor]:
    """The inputs that append `count` tokens to a context of `start`."""
    positions = np.arange(start, start + count, dtype=np.int64)[None]
    return {
        # Speed does not depend on which tokens these are.
        "input_ids": ov.Tensor(positions),
        "position_ids": ov.Tensor(positions),
        "attention_mask": ov.Tensor(np.ones((1, start + count), np.int64)),
        "beam_idx": ov.Tensor(np.zeros(1, np.int32)),
    }


def tokens_per_second(request: ov.InferRequest, tokens: int, per_step: int) -> float:
    # Inputs are made beforehand and logits are not copied, to keep Python out of the figure.
    steps = [step(start, per_step) for start in range(0, tokens, per_step)]
    seconds = []
    for _ in range(1 + REPETITIONS):
        request.reset_state()
        began = time.perf_counter()
        for inputs in steps:
            request.infer(inputs, share_outputs=True)
        seconds.append(time.perf_counter() - began)
    return tokens / statistics.median(seconds[1:])


def measure(xml: str, prompt: int, generate: int, threads: int) -> Speed:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # Matching the weights' groups prefills about a quarter faster than the default of 32.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128,
    }
    request = ov.Core().compile_model(xml, "CPU", settings).create_infer_request()
    return Speed(
        tokens_per_second(request, prompt, per_step=prompt),
        tokens_per_second(request, generate, per_step=1),
    )


if __name__ == "__main__":
    print(json.dumps(asdict(measure(sys.argv[1], *map(int, sys.argv[2:])))))
