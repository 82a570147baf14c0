"""Times one converted model. Runs in CTranslate2's environment."""

import os
import sys
import time
from functools import partial

import ctranslate2
from engine import Load
from worker_timing import report


def run(generator: ctranslate2.Generator, load: Load) -> list[float]:
    ends = []

    def note(token: ctranslate2.GenerationStepResult) -> None:
        if token.batch_id == 0:
            ends.append(time.perf_counter())

    prompts = [["a"] * (load.prompt or load.depth or 1)] * load.batch
    generator.generate_batch(
        prompts,
        max_length=load.generate + 1,
        min_length=load.generate + 1,
        # Otherwise the prompt is read a token at a time.
        include_prompt_in_result=False,
        callback=note,
    )
    return ends


if __name__ == "__main__":
    model = ctranslate2.Generator(sys.argv[1], compute_type="int8", intra_threads=int(sys.argv[2]))
    report(partial(run, model))
    # Its thread may still hold the callback, and aborts if Python shuts down first.
    sys.stdout.flush()
    os._exit(0)
