"""Quantize, compile and run language models."""

from rptq._native import EVERY_TOKEN, Error
from rptq.build import compile, quantize
from rptq.chat import Chat
from rptq.evaluate import evaluate
from rptq.likelihood import loglikelihood
from rptq.model import Model, Sequence, load
from rptq.tasks import read_task, run_task

__all__ = [
    "EVERY_TOKEN",
    "Chat",
    "Error",
    "Model",
    "Sequence",
    "compile",
    "evaluate",
    "load",
    "loglikelihood",
    "quantize",
    "read_task",
    "run_task",
]
