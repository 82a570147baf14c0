"""Writing texts, many at once."""

import ctypes
import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from rptq import _native
from rptq._native import Error, EventKind, Handle, runtime
from rptq.stops import Stops
from rptq.text import Ids, Tokens, as_tokens
from rptq.tokenizer import Decoder, Tokenizer

DEFAULT_MAX_TOKENS = 64
# A step of this many rows takes little longer than reading the weights does.
DEFAULT_BATCH = 16
# Python sees a batch's tokens this often, which costs little and still reads smoothly.
_RUN_SECONDS = 0.03
# Decoding looks back past control tokens, but never further than this.
_CONTEXT_TOKENS = 64


class Options(TypedDict, total=False):
    """A text ends after `max_tokens`, before a `stop`, at an end token, or with the context."""

    max_tokens: int
    temperature: float
    top_p: float
    seed: int | None
    stop: str | Sequence[str]


@dataclass(frozen=True)
class Job:
    """`Options`, and the rest of `rptq_job` in the C API."""

    prompt: Ids
    max_tokens: int = DEFAULT_MAX_TOKENS
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    stop: str | Sequence[str] = ()
    # A reply is a text of its own, where a continuation may start with a space.
    is_reply: bool = False
    # Unless None, tokens come with log-probabilities, and with so many of the likeliest.
    top_count: int | None = None
    scores_prompt: bool = False
    # What the prompt continues.
    sequence: Handle | None = None


class Token(NamedTuple):
    id: int
    # The characters of the new text before it.
    offset: int
    is_new: bool
    log_probability: float
    top: list[tuple[int, float]]


@dataclass
class Piece:
    """What a job has added."""

    job: int
    text: str = ""
    # Where the prompt is scored, these include its tokens, and an end token.
    tokens: list[Token] = field(default_factory=list)
    new_tokens: int = 0
    finish_reason: Literal["stop", "length"] | None = None

    def extend(self, later: "Piece") -> None:
        self.text += later.text
        self.tokens += later.tokens
        self.new_tokens += later.new_tokens
        self.finish_reason = later.finish_reason


class _Writer:
    """Turns a job's events into pieces."""

    def __init__(self, tokenizer: Tokenizer, job: Job, prompt: Tokens):
        self._top_count, self._scores_prompt = job.top_count or 0, job.scores_prompt
        self._decoder = Decoder(
            tokenizer, [] if job.is_reply else prompt[-_CONTEXT_TOKENS:].tolist()
        )
        self._stops = Stops(
            [job.stop] if isinstance(job.stop, str) else job.stop, tokenizer.controls
        )
        self._decoded = 0

    def add(self, event: _native.Event, piece: Piece) -> None:
        kind, decoder, stops = event.kind, self._decoder, self._stops
        if kind != EventKind.FULL and (kind != EventKind.ENDED or self._scores_prompt):
            count = self._top_count
            top = zip(event.top_tokens[:count], event.top_log_probabilities[:count], strict=True)
            offset, is_new = self._decoded + len(decoder.peek()), kind != EventKind.PROMPT_TOKEN
            piece.tokens.append(
                Token(event.token, offset, is_new, event.log_probability, list(top))
            )
        if kind == EventKind.PROMPT_TOKEN:
            return

        is_last = kind != EventKind.NEW_TOKEN
        piece.new_tokens += not is_last
        mark = "" if kind == EventKind.FULL else stops.marks.get(event.token, "")
        text = decoder.finish() if is_last or mark else decoder.add(event.token)
        if stops.would_stop(text + decoder.peek()):
            text += decoder.finish()
        self._decoded += len(text)
        piece.text += stops.add(text + mark, is_last=is_last)
        if is_last or stops.has_stopped:
            piece.finish_reason = (
                "length" if kind == EventKind.FULL and not stops.has_stopped else "stop"
            )


def check_sampling(temperature: float, top_p: float) -> None:
    Handle(runtime().rptq_sampler_open, runtime().rptq_sampler_close, temperature, top_p, 0)


class Batch(Handle):
    """One thread runs it, while any may add and cancel jobs."""

    def __init__(self, model: Handle, tokenizer: Tokenizer, most_running: int = DEFAULT_BATCH):
        size = _native.fitting("the size of a batch", most_running, 63)
        super().__init__(runtime().rptq_batch_open, runtime().rptq_batch_close, model, size)
        self._tokenizer = tokenizer
        self._ids = itertools.count()
        self._writers: dict[int, _Writer] = {}

    def __len__(self) -> int:
        """The jobs that run or wait."""
        return len(self._writers)

    def add(self, job: Job) -> int:
        """Jobs are numbered from 0."""
        prompt, id = as_tokens(job.prompt), next(self._ids)
        ends = as_tokens(self._tokenizer.find_named("eos_token"))
        options = _native.Job(
            id=id,
            prompt=prompt.ctypes.data,
            prompt_length=len(prompt),
            max_tokens=_native.fitting("the number of tokens", job.max_tokens, 63),
            temperature=job.temperature,
            top_p=job.top_p,
            seed=secrets.randbits(64)
            if job.seed is None
            else _native.fitting("the seed", job.seed, 64),
            known_tokens=self._tokenizer.size,
            end_tokens=ends.ctypes.data,
            end_token_count=len(ends),
            scores=job.top_count is not None,
            top_count=job.top_count or 0,
            scores_prompt=job.scores_prompt,
            sequence=job.sequence._as_parameter_ if job.sequence is not None else None,
        )
        if (prompt < 0).any():
            raise Error(f"token {prompt.min()} is negative")
        self._writers[id] = _Writer(self._tokenizer, job, prompt)
        try:
            runtime().rptq_batch_add(self, options)
        except Error:
            self._writers.pop(id, None)
            raise
        return id

    def cancel(self, job: int) -> None:
        if self._writers.pop(job, None):
            runtime().rptq_batch_cancel(self, job)

    def run(self) -> Iterable[Piece]:
        """As `rptq_batch_run`, with a piece for each job that has got further."""
        events, count = ctypes.POINTER(_native.Event)(), ctypes.c_int64()
        runtime().rptq_batch_run(self, _RUN_SECONDS, events, count)
        pieces: dict[int, Piece] = {}
        for event in events[: count.value]:
            if writer := self._writers.get(event.job):
                piece = pieces.setdefault(event.job, Piece(event.job))
                writer.add(event, piece)
                if piece.finish_reason:
                    self.cancel(event.job)
        return pieces.values()

    def finish(self) -> Iterator[Piece]:
        while self:
            yield from self.run()
