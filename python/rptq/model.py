"""Running a model."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Unpack, overload

import numpy as np
import numpy.typing as npt

from rptq import _native
from rptq._native import Error, Handle, runtime
from rptq.generation import Batch, Job, Options
from rptq.source import Hub, Kind, Source, StrPath, resolve
from rptq.text import Ids, Tokens, as_tokens, encode
from rptq.tokenizer import Tokenizer, load_tokenizer

Logits = npt.NDArray[np.float32]
# A step of the runtime. Ctrl-C is heard between two.
_STEP_TOKENS = 512


def score(logits: Logits, targets: Ids) -> tuple[npt.NDArray[np.float64], Tokens]:
    """For each row of logits, the log-probability of its target, and its likeliest token."""
    ids = as_tokens(targets)
    rows = logits[: len(ids)]
    scores, likeliest = np.empty(len(rows)), np.empty(len(rows), np.int32)
    runtime().rptq_score(
        rows.ctypes.data, ids.ctypes.data, *rows.shape, scores.ctypes.data, likeliest.ctypes.data
    )
    return scores, likeliest


class Sequence(Handle):
    """The tokens that a model has seen so far, held as their KV cache."""

    def __init__(self, model: "Model"):
        super().__init__(runtime().rptq_sequence_open, runtime().rptq_sequence_close, model)

    def __len__(self) -> int:
        return int(runtime().rptq_sequence_length(self))

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        runtime().rptq_sequence_truncate(self, _native.fitting("the length", length, 63))


class Model(Handle):
    """A compiled model, or any other in the interpreter. `load` makes one."""

    def __init__(self, source: Source, threads: int = 0):
        close = runtime().rptq_model_close
        if source.kind is Kind.COMPILED:
            threads = _native.fitting("the number of threads", threads, 31)
            super().__init__(runtime().rptq_model_open, close, bytes(source.path), threads)
        else:
            super().__init__(_native.compiler().rptq_interpreter_open, close, bytes(source.path))
        shape = runtime().rptq_model_shape(self)
        if shape.input_width != 0:
            raise Error(f"{source.path} takes floats, not tokens; run it with rptq-run")
        self.path = source.path
        self.end_tokens: list[int] = shape.end_tokens[: shape.end_token_count]
        self.vocabulary_size: int = shape.output_width
        self.context_length: int = shape.context_length

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.path)

    def forward(self, batch: Mapping[Sequence, Ids], *, all_logits: bool = False) -> Logits:
        """Continues each sequence with its ids, as one batch.

        Returns a row of logits for the last token of each, or for all tokens.
        """
        inputs = [as_tokens(ids) for ids in batch.values()]
        requests = (_native.Request * len(batch))(
            *(
                _native.Request(
                    sequence._as_parameter_,
                    ids.ctypes.data,
                    len(ids),
                    len(ids) if all_logits else 1,
                )
                for sequence, ids in zip(batch, inputs, strict=True)
            )
        )
        # A request that is too long is refused, so it needs no room.
        rows = sum(min(request.wanted, self.context_length) for request in requests)
        logits = np.empty((rows, self.vocabulary_size), np.float32)
        runtime().rptq_forward(self, requests, len(requests), logits.ctypes.data)
        return logits

    def logits(self, ids: Ids) -> Logits:
        """The logits after each of `ids`: tokens by vocabulary."""
        tokens, sequence = as_tokens(ids), Sequence(self)
        if not _STEP_TOKENS < len(tokens) <= self.context_length:
            return self.forward({sequence: tokens}, all_logits=True)
        logits = np.empty((len(tokens), self.vocabulary_size), np.float32)
        for start in range(0, len(tokens), _STEP_TOKENS):
            part = tokens[start : start + _STEP_TOKENS]
            request = _native.Request(
                sequence._as_parameter_, part.ctypes.data, len(part), len(part)
            )
            runtime().rptq_forward(self, request, 1, logits[start:].ctypes.data)
        return logits

    def encode_prompt(self, prompt: str) -> list[int]:
        """An empty one starts a new text."""
        return encode(self.tokenizer, prompt).tolist() or self.end_tokens[:1]

    def stream(self, prompt: str, **options: Unpack[Options]) -> Iterator[str]:
        """Yields the continuation of `prompt` in pieces, as they are made."""
        batch = Batch(self, self.tokenizer)
        batch.add(Job(self.encode_prompt(prompt), **options))
        return (piece.text for piece in batch.finish() if piece.text)

    @overload
    def generate(self, prompt: str, **options: Unpack[Options]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompt: Iterable[str], **options: Unpack[Options]) -> list[str]: ...
    def generate(self, prompt: str | Iterable[str], **options: Unpack[Options]) -> str | list[str]:
        """The whole continuation of a prompt, or of each of several, written as a batch."""
        prompts = [prompt] if isinstance(prompt, str) else prompt
        texts = self.run_jobs(Job(self.encode_prompt(each), **options) for each in prompts)
        return texts[0] if isinstance(prompt, str) else texts

    def run_jobs(self, jobs: Iterable[Job]) -> list[str]:
        batch = Batch(self, self.tokenizer)
        texts = {batch.add(job): "" for job in jobs}
        for piece in batch.finish():
            texts[piece.job] += piece.text
        return list(texts.values())


def load(model: StrPath, *, threads: int = 0, **hub: Unpack[Hub]) -> Model:
    """Opens a compiled folder. Anything else is interpreted, and a checkpoint stays in float.

    With 0 `threads`, a compiled model uses as many CPUs as affinity and control groups allow.
    """
    return Model(resolve(model, **hub), threads)
