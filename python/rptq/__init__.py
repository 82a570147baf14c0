"""Quantize, compile and run language models."""

from rptq._native import Error
from rptq.build import compile, quantize
from rptq.model import Model, Sequence, load

__all__ = ["Error", "Model", "Sequence", "compile", "load", "quantize"]
