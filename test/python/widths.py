"""Takes a block of any shape through the default recipe, the compiler and the interpreter."""

from dataclasses import replace

import numpy as np
import rptq
from checkpoints import draw_parameters, save_checkpoint
from rptq.describe import describe
from support import kl, tool

# With so few tokens, two samples see most of what the model can be given.
VOCABULARY = 40
CONTEXT = 100


def check_block(shape, folder, quantizer="rptq-quantize"):
    shape = replace(shape, blocks=1, vocabulary=VOCABULARY, context=CONTEXT)
    parameters = {name: each.astype(np.float16) for name, each in draw_parameters(shape).items()}
    source = save_checkpoint(folder / "float", shape, parameters)
    del parameters
    random = np.random.default_rng(0)
    # A random model's own text would repeat a few tokens.
    np.savetxt(folder / "ids", random.integers(VOCABULARY, size=2 * CONTEXT), fmt="%d")
    tool(quantizer, source, "-o", folder / "dir", "--calibration", folder / "ids", "--samples", 2)
    found = describe(folder / "dir")
    # Had the check undone a step, that step would go untested.
    assert found["notes"] == []
    assert found["check"]["kl"] < found["check"]["plain_kl"]

    ids = random.integers(VOCABULARY, size=CONTEXT)
    interpreted = rptq.load(folder / "dir").logits(ids)
    assert kl(rptq.load(source).logits(ids), interpreted) < 0.1
    assert kl(interpreted[1:], interpreted[:-1]) > 0.3, "any logits would pass"
    model = rptq.load(rptq.compile(folder / "dir", folder / "out"))
    sequence = rptq.Sequence(model)
    # A prompt, a small batch of rows, and single tokens each have their own kernels.
    steps = np.split(ids, [90, 98, 99])
    compiled = np.vstack([model.forward({sequence: part}, all_logits=True) for part in steps])
    assert kl(interpreted, compiled) < 0.002
