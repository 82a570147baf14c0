"""The tokenizer's tests, on the release of `tokenizers` that `transformers` brings."""

import pytest
import tokenizer_oracle
from test_tokenizer import *  # noqa: F403


@pytest.fixture(scope="session")
def published_tokenizers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    tokenizer_oracle.main(folder)
    return folder
