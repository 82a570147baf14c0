"""Running a model."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack, overload

import numpy as np
import numpy.typing as npt

from rptq import _native
from rptq._native import Error, Handle, runtime
from rptq.files import get_stamp
from rptq.generation import Batch, Job, Options
from rptq.source import Hub, Kind, Source, StrPath, resolve
from rptq.text import Ids, Tokens, as_tokens
from rptq.tokenizer import Tokenizer, TokenizerFiles
from rptq.trust import check_trust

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

    def __init__(self, source: Source, threads: int = 0, *, trust_code: bool = False):
        close = runtime().rptq_model_close
        self._tokenizer_files = TokenizerFiles(source.path)
        if source.kind is Kind.COMPILED:
            check_trust(source.path, trust_code=trust_code)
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
        return Tokenizer(self._tokenizer_files)

    def forward(
        self, batch: Mapping[Sequence, Ids], *, all_logits: bool = False, exact: Ids | None = None
    ) -> Logits:
        """Continues each sequence with its ids, as one batch.

        Returns a row of logits for the last token of each, or for all tokens. With a shortlist,
        the logits of unlikely tokens are estimates, but for those in `exact`: for each row a token,
        or `EVERY_TOKEN`.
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
        self._run(requests, exact, logits)
        return logits

    def _run(self, requests: Any, exact: Ids | None, logits: Logits) -> None:
        tokens = None if exact is None else as_tokens(exact)
        if tokens is not None and len(tokens) != (rows := sum(each.wanted for each in requests)):
            raise Error(f"exact has {len(tokens)} tokens, but there are {rows} rows of logits")
        pointer = None if tokens is None else tokens.ctypes.data
        runtime().rptq_forward_exact(self, requests, len(requests), pointer, logits.ctypes.data)

    def logits(self, ids: Ids, *, exact: Ids | None = None) -> Logits:
        """The logits after each of `ids`: tokens by vocabulary. `exact` is as for `forward`."""
        tokens, sequence = as_tokens(ids), Sequence(self)
        is_valid = len(tokens) <= self.context_length and (
            exact is None or len(exact) == len(tokens)
        )
        if len(tokens) <= _STEP_TOKENS or not is_valid:
            return self.forward({sequence: tokens}, all_logits=True, exact=exact)
        logits = np.empty((len(tokens), self.vocabulary_size), np.float32)
        for start in range(0, len(tokens), _STEP_TOKENS):
            rows = slice(start, start + _STEP_TOKENS)
            part = tokens[rows]
            request = _native.Request(
                sequence._as_parameter_, part.ctypes.data, len(part), len(part)
            )
            self._run(
                (_native.Request * 1)(request), None if exact is None else exact[rows], logits[rows]
            )
        return logits

    def encode_prompt(self, prompt: str) -> list[int]:
        """An empty one starts a new text."""
        return self.tokenizer.encode(prompt) or self.end_tokens[:1]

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


def load(
    model: StrPath, *, threads: int = 0, trust_code: bool = False, **hub: Unpack[Hub]
) -> Model:
    """Opens a compiled folder. Anything else is interpreted, and a checkpoint stays in float.

    With 0 `threads`, a compiled model uses as many CPUs as affinity and control groups allow.
    Unless `trust_code`, its machine code must be this user's own, or have been trusted.
    """
    # A model's files are read one by one. If it is replaced meanwhile, they may be of two models.
    manifest = Path(model, "manifest.json")
    while True:
        stamp = get_stamp(manifest)
        try:
            loaded = Model(resolve(model, **hub), threads, trust_code=trust_code)
        except (Error, FileNotFoundError):
            if get_stamp(manifest) == stamp:
                raise
        else:
            if get_stamp(manifest) == stamp:
                return loaded
