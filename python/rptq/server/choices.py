"""The pieces of a job, as the choices in OpenAI's answers."""

from functools import cache
from typing import Any, Protocol

from rptq.generation import Job, Piece, Token
from rptq.text import as_tokens
from rptq.tokenizer import Tokenizer, open_decoder

Json = dict[str, Any]


class Choice(Protocol):
    job: Job

    def describe(self, piece: Piece, *, is_chunk: bool) -> Json:
        """Takes each piece in turn, or all of them as one."""


@cache
def _spell(tokenizer: Tokenizer, token: int) -> str:
    """A token's text in the middle of others. One that is no whole characters goes by its id."""
    # Some decoders drop a space at the very start.
    once, twice = (tokenizer.decode([token] * count, skip_special_tokens=False) for count in (1, 2))
    text = twice[len(once) :]
    return text if text and "\ufffd" not in twice else f"token_id:{token}"


class TextChoice:
    def __init__(self, tokenizer: Tokenizer, job: Job, *, echo: bool, prompt: str | None):
        """`prompt` is the text that the job's was made from, if any."""
        self.job = job
        self._tokenizer = tokenizer
        ids = as_tokens(job.prompt).tolist()
        decode = open_decoder(tokenizer, [], skip_special_tokens=prompt is not None)
        texts = [decode(id) or "" for id in ids] if echo or prompt is None else []
        whole = "".join(texts) if prompt is None else prompt
        self._echo = whole if echo else ""
        self._prompt_texts = iter(texts)
        # Nothing predicts the first token, so the job gives it no score.
        self._unscored = [Token(ids[0], "", False, 0, [])] if job.scores_prompt else []
        self._offset = 0 if echo else len(whole)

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
            found["text_offset"].append(self._offset)
            self._offset += len(token.text if token.is_new else next(self._prompt_texts))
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
        text = _spell(self._tokenizer, token)
        data = None if text == f"token_id:{token}" else list(text.encode())
        return {"token": text, "logprob": log_probability, "bytes": data}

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
