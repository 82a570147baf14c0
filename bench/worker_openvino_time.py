"""Times one exported model. Runs in OpenVINO's environment."""

import sys
import time
from functools import partial

import numpy as np
import openvino as ov
from engine import Load
from worker_timing import report


def step(start: int, count: int, batch: int) -> dict[str, ov.Tensor]:
    """The inputs that append `count` tokens to contexts of `start`."""
    positions = np.tile(np.arange(start, start + count, dtype=np.int64), (batch, 1))
    return {
        # Speed does not depend on which tokens these are.
        "input_ids": ov.Tensor(positions),
        "position_ids": ov.Tensor(positions),
        "attention_mask": ov.Tensor(np.ones((batch, start + count), np.int64)),
        "beam_idx": ov.Tensor(np.arange(batch, dtype=np.int32)),
    }


def run(request: ov.InferRequest, load: Load) -> list[float]:
    first = load.prompt or load.depth or 1
    # Inputs are made beforehand and logits are not copied, to keep Python out of the figure.
    steps = [step(0, first, load.batch)]
    steps += [step(first + done, 1, load.batch) for done in range(load.generate)]
    names = {name for port in request.model_inputs for name in port.get_names()}
    steps = [{name: each[name] for name in names & each.keys()} for each in steps]
    request.reset_state()
    ends = []
    for inputs in steps:
        request.infer(inputs, share_outputs=True)
        ends.append(time.perf_counter())
    return ends


if __name__ == "__main__":
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": int(sys.argv[2]),
        # Matching the weights' groups prefills about a quarter faster than the default of 32.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128,
    }
    model = ov.Core().compile_model(sys.argv[1], "CPU", settings)
    report(partial(run, model.create_infer_request()))
