"""Text to tokens and back, as `transformers` does it for the same files."""

from rptq.tokenizer.decoder import Decoder
from rptq.tokenizer.files import TOKENIZER_FILES, TokenizerFiles
from rptq.tokenizer.tokenizer import Tokenizer, load_tokenizer

__all__ = ["TOKENIZER_FILES", "Decoder", "Tokenizer", "TokenizerFiles", "load_tokenizer"]
