"""The pieces of a job, as the choices in OpenAI's answers."""

from collections.abc import Iterator
from typing import Any, Protocol

from rptq.generation import Job, Piece, Token
from rptq.text import Tokens
from rptq.tokenizer import Decoder, Tokenizer

Json = dict[str, Any]


class Choice(Protocol):
    job: Job

    def describe(self, piece: Piece, *, is_chunk: bool) -> Json:
        """Takes each piece in turn, or all of them as one."""


def _spell(tokenizer: Tokenizer, token: int) -> str:
    """A token that is not whole characters goes by its id."""
    try:
        return tokenizer.spell(token).decode() or f"token_id:{token}"
    except UnicodeDecodeError:
        return f"token_id:{token}"


class Prompt:
    """The prompt of a completion, which its choices share."""

    def __init__(self, tokenizer: Tokenizer, ids: Tokens, text: str | None, *, echo: bool):
        """`text` is what `ids` were made from, if any."""
        self._tokenizer, self._ids, self._is_text = tokenizer, ids, text is not None
        if text is None:
            text = "".join(settled for settled, _ in self._decode())
        self.length = len(text)
        self.echo = text if echo else ""

    def _decode(self) -> Iterator[tuple[str, str]]:
        """After each token and at the end, the text that it settles and what is still held back."""
        decoder = Decoder(self._tokenizer)
        for id in map(int, self._ids):
            control = "" if self._is_text else self._tokenizer.controls.get(id)
            yield (decoder.finish() + control if control else decoder.add(id)), decoder.peek()
        yield decoder.finish(), ""

    def find_offsets(self) -> Iterator[int]:
        """Where each token starts."""
        yield (offset := 0)
        for settled, held in self._decode():
            offset += len(settled)
            yield offset + len(held)


class TextChoice:
    def __init__(self, tokenizer: Tokenizer, job: Job, prompt: Prompt):
        self.job = job
        self._tokenizer = tokenizer
        self._echo, self._start = prompt.echo, prompt.length
        self._prompt_offsets = prompt.find_offsets()
        # Nothing predicts the first token, so the job gives it no score.
        self._unscored = [Token(int(job.prompt[0]), 0, False, 0, [])] if job.scores_prompt else []

    def _describe_tokens(self, tokens: list[Token]) -> Json:
        found: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        unscored, self._unscored = self._unscored, []
        for index, token in enumerate(unscored + tokens):
            top = [*token.top, (token.id, token.log_probability)]
            is_scored = index >= len(unscored)
            found["tokens"].append(_spell(self._tokenizer, token.id))
            found["token_logprobs"].append(token.log_probability if is_scored else None)
            spelt = {_spell(self._tokenizer, id): score for id, score in top}
            found["top_logprobs"].append(spelt if is_scored else None)
            offset = self._start + token.offset if token.is_new else next(self._prompt_offsets)
            found["text_offset"].append(offset)
        return found

    def describe(self, piece: Piece, *, is_chunk: bool) -> Json:
        echo, self._echo = self._echo, ""
        scores = None if self.job.top_count is None else self._describe_tokens(piece.tokens)
        return {"text": echo + piece.text, "logprobs": scores}


class ChatChoice:
    def __init__(self, tokenizer: Tokenizer, job: Job):
        self.job = job
        self._tokenizer = tokenizer
        self._opening = {"role": "assistant"}

    def _describe_token(self, token: int, log_probability: float) -> Json:
        data = list(self._tokenizer.spell(token)) or None
        return {"token": _spell(self._tokenizer, token), "logprob": log_probability, "bytes": data}

    def describe(self, piece: Piece, *, is_chunk: bool) -> Json:
        opening, self._opening = self._opening, {}
        found: Json = {"delta" if is_chunk else "message": opening | {"content": piece.text}}
        if self.job.top_count is None:
            return found | {"logprobs": None}
        scores = [
            self._describe_token(token.id, token.log_probability)
            | {"top_logprobs": [self._describe_token(*each) for each in token.top]}
            for token in piece.tokens
        ]
        return found | {"logprobs": {"content": scores}}
