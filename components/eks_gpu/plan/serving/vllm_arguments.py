"""The usual slips in a vLLM model's model.json. Its keys become the arguments of a Python class."""

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest, quoted
from eks_gpu.plan.serving.models.model import Model

PLACEHOLDER = "OWNER/MODEL"  # what add-model writes for weights that it was not told of
_NUMBERS = ("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "max_model_len", "max_num_seqs")
# Of its two hundred, those that people write most. Any other key passes unless it is very like one of these.
_COMMON = (*_NUMBERS, "gpu_memory_utilization", "quantization", "trust_remote_code", "enforce_eager", "kv_cache_dtype")


def check_arguments(model: Model, report: Report) -> None:
    """`report` is at `models`."""
    file, arguments = f"{model.name}'s model.json", model.engine_arguments
    for key in list(arguments)[:300]:
        meant = None if key in _COMMON else nearest(key, _COMMON, cutoff=0.93)
        if meant or not key.isidentifier():
            fix = did_you_mean(meant, otherwise="Write it with underscores, and no dashes.")
            (report.warn if key.isidentifier() else report.error)(
                "vllm-argument", f"vLLM stops at a key that it lacks, and {file} has {quoted(key)}.{fix}"
            )
        elif isinstance(text := arguments[key], str) and text.lower() == "false":
            report.warn("vllm-argument", f'{file} has {key} as text, which vLLM takes for true. Write "{key}": false.')
    for key in _NUMBERS:
        if isinstance(text := arguments.get(key), str) and text.isdecimal():
            report.warn("vllm-argument", f'{file} has {key} as text. Write "{key}": {text[:12]}.')
    fraction = arguments.get("gpu_memory_utilization")
    if isinstance(fraction, int | float) and not 0 < fraction <= 1:
        report.error(
            "vllm-argument", f'gpu_memory_utilization is a fraction. Write "gpu_memory_utilization": 0.9 in {file}.'
        )
    source = arguments.get("model")
    if arguments and (not isinstance(source, str) or source.startswith(("http://", "https://", PLACEHOLDER))):
        report.warn("vllm-argument", f'{file} must name its model as the hub does, such as "model": "org/name".')
