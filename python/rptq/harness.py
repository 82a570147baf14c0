"""rptq as a model of lm-evaluation-harness. Importing this registers it."""

from collections.abc import Sequence
from typing import Any

try:
    # The harness registers its own models only if it finds none.
    import lm_eval.models  # noqa: F401
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api.model import LM
    from lm_eval.api.registry import register_model
    from lm_eval.models.utils import normalize_gen_kwargs
    from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install rptq with its extra, as rptq[lm-eval]") from None

from rptq._native import Error
from rptq.generation import Job
from rptq.likelihood import (
    Likelihood,
    Question,
    encode_scored,
    get_prefix,
    loglikelihood,
    score_questions,
)
from rptq.model import load
from rptq.text import as_tokens


@register_model("rptq")
class HarnessModel(LM):  # type: ignore[misc]
    """`pretrained` is what `rptq.load` takes. The runtime picks the batches and the device."""

    def __init__(
        self,
        pretrained: str,
        threads: int = 0,
        revision: str | None = None,
        seed: int = 0,
        trust_code: bool = False,
        batch_size: object = None,
        max_batch_size: object = None,
        device: object = None,
    ):
        super().__init__()
        self._model = load(
            str(pretrained), threads=threads, trust_code=trust_code is True, revision=revision
        )
        self._seed = seed

    def loglikelihood(self, requests: Sequence[Any]) -> list[Likelihood]:
        return loglikelihood(self._model, (request.args for request in requests))

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        model = self._model

        def score_text(text: str) -> float:
            ids = encode_scored(model, text)
            windows = get_rolling_token_windows(ids, get_prefix(model)[0], model.context_length, 1)
            pairs = map(make_disjoint_window, windows if ids else [])
            questions = (Question(as_tokens(seen), [as_tokens(rest)]) for seen, rest in pairs)
            return sum(each.log_probability for [each] in score_questions(model, questions))

        return [score_text(*request.args) for request in requests]

    def _make_job(self, index: int, context: str, settings: dict[str, Any]) -> Job:
        settings = normalize_gen_kwargs(settings)
        if unknown := settings.keys() - {
            "until",
            "max_gen_toks",
            "do_sample",
            "temperature",
            "top_p",
        }:
            raise Error(f"rptq cannot generate with {', '.join(sorted(unknown))}")
        room = self._model.context_length - settings["max_gen_toks"]
        if room < 1:
            raise Error(
                f"max_gen_toks is {settings['max_gen_toks']}, which leaves no room for a prompt"
            )
        return Job(
            self._model.encode_prompt(context)[-room:],
            max_tokens=settings["max_gen_toks"],
            temperature=settings.get("temperature", 0.0),
            top_p=settings.get("top_p", 1.0),
            seed=self._seed + index,
            stop=[stop for stop in settings["until"] if stop],
        )

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        return self._model.run_jobs(
            self._make_job(i, *request.args) for i, request in enumerate(requests)
        )


def main() -> None:
    """The harness's own command."""
    cli_evaluate()
