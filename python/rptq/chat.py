"""A conversation with a model."""

from collections.abc import Iterator
from typing import Unpack

from rptq.generation import Batch, Job, Options
from rptq.model import Model, Sequence
from rptq.template import Template
from rptq.text import count_shared

DEFAULT_MAX_TOKENS = 512


class Chat:
    """The KV cache is kept between turns, so each turn reads only what is new."""

    def __init__(self, model: Model, system: str | None = None):
        self.model = model
        self.template = Template(model.tokenizer)
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._sequence = Sequence(model)
        self._seen: list[int] = []

    def send(self, message: str, **options: Unpack[Options]) -> Iterator[str]:
        """Yields the reply in pieces. Both turns join `messages` when it starts."""
        asked = [*self.messages, {"role": "user", "content": message}]
        ids = self.template.prompt(asked)
        # The reply's tokens may differ from those that its text is split into.
        kept = count_shared(self._seen[: len(self._sequence)], ids[:-1])
        self._sequence.truncate(kept)
        self._seen = ids
        options.setdefault("max_tokens", DEFAULT_MAX_TOKENS)
        batch = Batch(self.model, self.model.tokenizer)
        batch.add(Job(ids[kept:], sequence=self._sequence, is_reply=True, **options))

        reply = {"role": "assistant", "content": ""}
        self.messages = [*asked, reply]
        for piece in batch.finish():
            self._seen += [token.id for token in piece.tokens]
            reply["content"] += piece.text
            if piece.text:
                yield piece.text
