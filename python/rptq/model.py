"""Running a model."""

import ctypes
import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
from tokenizers import CompiledTokenizer

from rptq import _native
from rptq._native import Error, runtime
from rptq.source import Kind, Source, StrPath, resolve
from rptq.text import Ids, Tokens, as_tokens, encode
from rptq.tokenizer import load_tokenizer

Logits = npt.NDArray[np.float32]
DEFAULT_MAX_TOKENS = 64


def score(logits: Logits, targets: Ids) -> tuple[npt.NDArray[np.float64], Tokens]:
    """For each row of logits, the log-probability of its target, and its likeliest token."""
    ids = as_tokens(targets)
    rows = logits[: len(ids)]
    scores, likeliest = np.empty(len(rows)), np.empty(len(rows), np.int32)
    runtime().rptq_score(
        rows.ctypes.data, ids.ctypes.data, *rows.shape, scores.ctypes.data, likeliest.ctypes.data
    )
    return scores, likeliest


class _Handle:
    """Owns what a C function opens, until it is collected."""

    def __init__(self, open: Callable[..., None], close: Callable[..., None], *arguments: Any):
        self._handle = ctypes.c_void_p()
        open(*arguments, self._handle)
        # At exit, a daemon thread may still be using it.
        weakref.finalize(self, close, self._handle).atexit = False


class Sampler(_Handle):
    def __init__(self, temperature: float = 0.0, top_p: float = 1.0, seed: int | None = None):
        seed = secrets.randbits(64) if seed is None else _native.fitting("the seed", seed, 64)
        lib = runtime()
        super().__init__(lib.rptq_sampler_open, lib.rptq_sampler_close, temperature, top_p, seed)

    def __call__(self, logits: Logits) -> int:
        token = ctypes.c_int32()
        runtime().rptq_sample(self._handle, logits.ctypes.data, len(logits), token)
        return token.value


class Sequence(_Handle):
    """The tokens that a model has seen so far, held as their KV cache."""

    def __init__(self, model: "Model"):
        super().__init__(runtime().rptq_sequence_open, runtime().rptq_sequence_close, model._handle)

    def __len__(self) -> int:
        return int(runtime().rptq_sequence_length(self._handle))

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        runtime().rptq_sequence_truncate(self._handle, _native.fitting("the length", length, 63))


class Model(_Handle):
    """A compiled model, or any other in the interpreter. `load` makes one."""

    def __init__(self, source: Source, threads: int = 0):
        close = runtime().rptq_model_close
        if source.kind is Kind.COMPILED:
            threads = _native.fitting("the number of threads", threads, 31)
            super().__init__(runtime().rptq_model_open, close, bytes(source.path), threads)
        else:
            super().__init__(_native.compiler().rptq_interpreter_open, close, bytes(source.path))
        shape = runtime().rptq_model_shape(self._handle)
        if shape.input_width != 0:
            raise Error(f"{source.path} takes floats, not tokens; run it with rptq-run")
        self.path = source.path
        self._end_tokens: list[int] = shape.end_tokens[: shape.end_token_count]
        self.vocabulary_size: int = shape.output_width
        self.context_length: int = shape.context_length

    @cached_property
    def tokenizer(self) -> CompiledTokenizer:
        return load_tokenizer(self.path)

    def forward(self, batch: Mapping[Sequence, Ids], *, all_logits: bool = False) -> Logits:
        """Continues each sequence with its ids, as one batch.

        Returns a row of logits for the last token of each, or for all tokens.
        """
        inputs = [as_tokens(ids) for ids in batch.values()]
        requests = (_native.Request * len(batch))(
            *(
                _native.Request(
                    sequence._handle, ids.ctypes.data, len(ids), len(ids) if all_logits else 1
                )
                for sequence, ids in zip(batch, inputs, strict=True)
            )
        )
        # A request that is too long is refused, so it needs no room.
        rows = sum(min(request.wanted, self.context_length) for request in requests)
        logits = np.empty((rows, self.vocabulary_size), np.float32)
        runtime().rptq_forward(self._handle, requests, len(requests), logits.ctypes.data)
        return logits

    def logits(self, ids: Ids) -> Logits:
        """The logits after each of `ids`: tokens by vocabulary."""
        return self.forward({Sequence(self): ids}, all_logits=True)

    def stream(
        self,
        prompt: str,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yields the continuation of `prompt` in pieces, as they are made.

        It ends after `max_tokens`, at the end token, or when the context is full.
        """
        sample = Sampler(temperature, top_p, seed)
        ids = encode(self.tokenizer, prompt).tolist() or self._end_tokens[:1]
        tokens = self.continue_tokens(Sequence(self), ids, sample, max_tokens)
        # A character may span several tokens, and is held back until it is whole.
        decoder = self.tokenizer.decode_stream(ids, skip_special_tokens=True)
        return filter(None, map(decoder.step, tokens))

    def generate(self, prompt: str, **options: Any) -> str:
        """The whole continuation of `prompt`. The options are those of `stream`."""
        return "".join(self.stream(prompt, **options))

    def continue_tokens(
        self,
        sequence: Sequence,
        ids: Ids,
        sample: Sampler,
        count: int,
        more_ends: Iterable[int | None] = (),
    ) -> Iterator[int]:
        """Adds `ids` to `sequence` at once, and then yields up to `count` tokens to follow them."""
        _native.fitting("the number of tokens", count, 63)
        known = self.tokenizer.get_vocab_size()
        ends = {*self._end_tokens, *more_ends}

        def follow(logits: Logits) -> Iterator[int]:
            for left in reversed(range(count)):
                token = sample(logits[0, :known])
                if token in ends:
                    return
                yield token
                if left == 0 or len(sequence) == self.context_length:
                    return
                logits = self.forward({sequence: [token]})

        return follow(self.forward({sequence: ids}))


def load(model: StrPath, *, threads: int = 0) -> Model:
    """Opens a compiled folder. Anything else is interpreted, and a checkpoint stays in float.

    With 0 `threads`, a compiled model uses as many CPUs as affinity and control groups allow.
    """
    return Model(resolve(model), threads)
