"""Text from tokens, one at a time."""

import codecs
from collections.abc import Sequence

from rptq.tokenizer.tokenizer import Tokenizer

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")
# UTF-8 has at most this many bytes in a character.
_LONGEST_CHARACTER = 4


class Decoder:
    """Its pieces add up to what `transformers` makes of all the tokens at once.

    Bytes that are no character become U+FFFD. In a run of fallback bytes one bad byte spoils all,
    so such a run is held back until it ends.
    """

    def __init__(self, tokenizer: Tokenizer, context: Sequence[int] = ()):
        """The text continues that of `context`, and may complete its last character."""
        self._tokenizer = tokenizer
        self._utf8 = _Utf8Decoder("replace")
        self._run = b""
        visible = [id for id in context if id not in tokenizer.controls]
        self._is_at_start = not visible
        # The spaces that the tokenizer drops from the start of a text.
        self._dropped = 0
        self._utf8.decode(b"".join(map(tokenizer.spell, visible[-_LONGEST_CHARACTER:])))
        # If the context's last character is never completed, it is no part of this text.
        self._inherits = True

    def _check_inherited(self, data: bytes) -> None:
        if self._inherits and not b"\x80" <= data < b"\xc0":
            self._utf8.reset()
        self._inherits = False

    def _end_run(self) -> str:
        run, self._run = self._run, b""
        if not run:
            return ""
        inherited, _ = self._utf8.getstate()
        self._utf8.reset()
        try:
            return (inherited + run).decode()
        except UnicodeDecodeError:
            return "\ufffd" * len(run)

    def _trim(self, text: str) -> str:
        if not (text and self._dropped):
            return text
        dropped, self._dropped = self._dropped, 0
        return text.removeprefix(" " * dropped)

    def add(self, id: int) -> str:
        """What is settled once this token has come. A control token adds nothing."""
        tokenizer = self._tokenizer
        data = b"" if id in tokenizer.controls else tokenizer.spell(id)
        if not data:
            return ""
        self._check_inherited(data)
        if self._is_at_start:
            self._is_at_start = False
            alone = tokenizer.decode([id])
            self._dropped = (
                len(data) - len(data.lstrip(b" ")) - (len(alone) - len(alone.lstrip(" ")))
            )
        if len(data) == 1 and tokenizer.is_fallback_byte(id):
            self._run += data
            return ""
        return self._trim(self._end_run() + self._utf8.decode(data))

    def peek(self) -> str:
        """The whole characters that are held back, as they stand if no bad byte follows."""
        if not self._run:
            return ""
        try:
            return _Utf8Decoder().decode(self._run).removeprefix(" " * self._dropped)
        except UnicodeDecodeError:
            return ""

    def finish(self) -> str:
        """All that is held back."""
        self._check_inherited(b"")
        return self._trim(self._end_run() + self._utf8.decode(b"", final=True))
