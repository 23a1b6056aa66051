"""How the models that `add-model` writes are batched, and how many instances run."""

from typing import NamedTuple


class Tuning(NamedTuple):
    max_batch_size: int
    instances: int
    queue_delay_microseconds: int = 0


# For a pod on one slot of a shared GPU. tests/benchmarks/sharing/README.md has the measurements.
TOKENIZER = Tuning(max_batch_size=32, instances=2)
TEXT_MODEL = Tuning(max_batch_size=32, instances=1)

# A request's windows of audio reach Whisper as one batch, so its size also limits a recording's length.
WHISPER = Tuning(max_batch_size=16, instances=1, queue_delay_microseconds=10_000)
AUDIO = Tuning(max_batch_size=0, instances=2)
TRANSCRIPT = Tuning(max_batch_size=0, instances=1)
