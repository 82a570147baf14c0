"""What bounds the server's memory, beside the model's own."""

from rptq._native import MOST_TOP_TOKENS

DEFAULT_QUEUE = 256
MOST_BODY_BYTES = 2 << 20
# An answer with this many log-probabilities has up to 60 MB of JSON.
MOST_SCORES = 1_000_000
MOST_SCORES_AT_ONCE = 2 * MOST_SCORES
# A client that takes nothing of its answer for this long is dropped.
STALL_SECONDS = 60

# A text has its prompt's ids twice, and its own characters; then a connection and its buffers.
_TOKEN_BYTES = 32
_TEXT_BYTES = 128 << 10
# A log-probability is a few Python objects, and then JSON.
_SCORE_BYTES = 600


def count_bytes(texts: int, length: int) -> int:
    """The most that so many texts of `length` tokens take, whether they wait or are unread."""
    scores = min(texts * length * (MOST_TOP_TOKENS + 1), MOST_SCORES_AT_ONCE)
    return texts * (_TEXT_BYTES + length * _TOKEN_BYTES) + scores * _SCORE_BYTES
