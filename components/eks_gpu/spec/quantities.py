"""Amounts of CPU and memory, as Kubernetes writes them."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from eks_gpu.spec.base import TakesNumbers

_CPU = re.compile(r"(\d+)m|(\d+(?:\.\d{1,3})?)")
_MEMORY = re.compile(r"(\d+(?:\.\d+)?) ?([MGT]i?)B?")
_BYTES = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def cpu_millis(quantity: str) -> int:
    match = _CPU.fullmatch(quantity)
    millis = 0 if match is None else int(match[1] or Decimal(match[2]) * 1000)
    if millis == 0:
        raise ValueError(f"{quantity!r} is not an amount of CPU. Write cores (2 or 0.5) or millicores (500m).")
    return millis


def memory_mib(quantity: str) -> int:
    match = _MEMORY.fullmatch(quantity)
    mib = 0 if match is None else int(Decimal(match[1]) * _BYTES[match[2]] / 2**20)
    if mib == 0:
        raise ValueError(f"{quantity!r} is not an amount of memory. Write it with a unit, such as 8Gi or 512Mi.")
    return mib


def _cpu(quantity: str) -> str:
    cpu_millis(quantity)
    return quantity


def _memory(quantity: str) -> str:
    memory_mib(quantity)
    return quantity


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


Cpu = Annotated[str, TakesNumbers, BeforeValidator(_number_as_text), AfterValidator(_cpu)]
Memory = Annotated[str, TakesNumbers, BeforeValidator(_number_as_text), AfterValidator(_memory)]
