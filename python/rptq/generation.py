"""Writing texts, many at once."""

import ctypes
import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from rptq import _native
from rptq._native import Error, EventKind, Handle, runtime
from rptq.text import Ids, as_tokens
from rptq.tokenizer import Tokenizer, open_decoder

DEFAULT_MAX_TOKENS = 64
# A step of this many rows takes little longer than reading the weights does.
DEFAULT_BATCH = 16
# Python sees a batch's tokens this often, which costs little and still reads smoothly.
_RUN_SECONDS = 0.03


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
    end_tokens: Sequence[int] = ()
    # Unless None, tokens come with log-probabilities, and with so many of the likeliest.
    top_count: int | None = None
    scores_prompt: bool = False
    # What the prompt continues, and its tokens.
    sequence: Handle | None = None
    history: Sequence[int] = ()


class Token(NamedTuple):
    id: int
    # What it adds to the text. That is nothing until a character is whole, or for the prompt's.
    text: str
    is_new: bool
    log_probability: float
    top: list[tuple[int, float]]


@dataclass
class Piece:
    """What a job has added."""

    job: int
    text: str = ""
    tokens: list[Token] = field(default_factory=list)
    finish_reason: Literal["stop", "length"] | None = None


class _Writer:
    """Turns a job's tokens into text, and holds back what may yet become a stop string."""

    def __init__(self, tokenizer: Tokenizer, job: Job):
        self._job = job
        self._stops = [job.stop] if isinstance(job.stop, str) else list(job.stop)
        if not all(self._stops):
            raise Error("a stop string is empty")
        context = [*job.history, *as_tokens(job.prompt).tolist()]
        self._decode = open_decoder(tokenizer, context, skip_special_tokens=True)
        self._held = ""

    def _release(self, piece: Piece, count: int) -> None:
        piece.text += self._held[:count]
        self._held = self._held[count:]

    def add(self, event: _native.Event, piece: Piece) -> None:
        if event.kind in (EventKind.ENDED, EventKind.FULL):
            self._release(piece, len(self._held))
            piece.finish_reason = "stop" if event.kind == EventKind.ENDED else "length"
            return
        is_new = event.kind == EventKind.NEW_TOKEN
        text = (self._decode(event.token) or "") if is_new else ""
        count = self._job.top_count or 0
        top = zip(event.top_tokens[:count], event.top_log_probabilities[:count], strict=True)
        piece.tokens.append(Token(event.token, text, is_new, event.log_probability, list(top)))

        held = self._held = self._held + text
        if found := [held.index(stop) for stop in self._stops if stop in held]:
            self._release(piece, min(found))
            piece.finish_reason = "stop"
            return
        starts = (i for i in range(len(held)) for stop in self._stops if stop.startswith(held[i:]))
        self._release(piece, next(starts, len(held)))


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
        prompt, ends, id = as_tokens(job.prompt), as_tokens(job.end_tokens), next(self._ids)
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
            known_tokens=self._tokenizer.get_vocab_size(),
            end_tokens=ends.ctypes.data,
            end_token_count=len(ends),
            scores=job.top_count is not None,
            top_count=job.top_count or 0,
            scores_prompt=job.scores_prompt,
            sequence=job.sequence._as_parameter_ if job.sequence is not None else None,
        )
        if (prompt < 0).any():
            raise Error(f"token {prompt.min()} is negative")
        self._writers[id] = _Writer(self._tokenizer, job)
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
