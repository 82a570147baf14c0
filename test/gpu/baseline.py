"""What PyTorch does in float16 on the same card."""

import statistics
import time

import torch
from torch.nn.functional import linear, scaled_dot_product_attention


class Baseline:
    def __init__(self, device):
        self.device = device
        self.on_gpu = device == "cuda"

    def name(self):
        return torch.cuda.get_device_name() if self.on_gpu else "the CPU"

    def draw(self, *shape):
        return torch.randn(shape, dtype=torch.float16, device=self.device) * 0.02

    def seconds(self, work):
        """The median time of `work`, which on a GPU is replayed as a graph."""
        work()
        if self.on_gpu:
            torch.cuda.synchronize()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                work()
        times = []
        for _ in range(6):
            start = time.perf_counter()
            if self.on_gpu:
                graph.replay()
                torch.cuda.synchronize()
            else:
                work()
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])

    def copy_bandwidth(self):
        source = self.draw(1 << (30 if self.on_gpu else 20))
        target = torch.empty_like(source)
        return 2 * source.nbytes / self.seconds(lambda: target.copy_(source))

    def release(self):
        """Gives back the memory that PyTorch keeps for itself."""
        if self.on_gpu:
            torch.cuda.empty_cache()

    def tokens_per_second(self, config, *, prompt, generate, depth, batch):
        """Counts the matrix products and attention alone, which flatters float16.

        A few blocks stand for all: more than any cache holds, and few enough to fit.
        """
        hidden, wide, heads = (config[k] for k in ("hidden_size", "ffn_dim", "num_attention_heads"))
        tokens = prompt or 1
        keys = prompt or depth + max(generate // 2, 1)
        shapes = [(3 * hidden, hidden), (hidden, hidden), (wide, hidden), (hidden, wide)]
        inputs = {width: self.draw(batch * tokens, width) for width in (hidden, wide)}
        query = self.draw(batch, heads, tokens, hidden // heads)
        blocks = [
            (
                [self.draw(*shape) for shape in shapes],
                self.draw(2, batch, heads, keys, hidden // heads),
            )
            for _ in range(4)
        ]
        head = self.draw(config["vocab_size"], hidden)

        def run_blocks():
            for weights, cache in blocks:
                for weight in weights:
                    linear(inputs[weight.shape[1]], weight)
                scaled_dot_product_attention(query, *cache, is_causal=bool(prompt))

        seconds = self.seconds(run_blocks) / len(blocks) * config["num_hidden_layers"]
        seconds += self.seconds(lambda: linear(inputs[hidden][:batch], head))
        return batch * tokens / seconds
