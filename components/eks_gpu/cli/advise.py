"""`eks-gpu advise`: which GPU, and shared how?"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
import yaml

from eks_gpu.cli.hardware_options import known_region, paragraph, positive
from eks_gpu.cli.output import CommandError, counted, table
from eks_gpu.hardware import prices
from eks_gpu.hardware.gpus import PROCESS_OVERHEAD_GIB
from eks_gpu.plan.pools.advice import (
    Isolation,
    Need,
    Suggestion,
    closest,
    even_spans,
    even_splits,
    one_gpu_each,
    suggest,
    suggest_across_nodes,
)
from eks_gpu.spec.hardware import Architecture
from eks_gpu.spec.quantities import cpu_millis, memory_mib

_ROWS = 10
_TRADE_OFFS = {
    "whole": "whole   Nothing is shared; a small model leaves most of the GPU idle.",
    "mig": "MIG     Own memory, compute and faults; idle compute is not lent out.",
    "mps": "mps     Replicas run at once, with a memory cap; one's crash can stop all.",
    "time-slicing": "sliced  Time-slicing: no memory cap; slower than MPS unless models batch.",
}


def advise(
    gpu_memory: Annotated[
        float | None,
        typer.Option(metavar="GIB", callback=positive, help="GPU memory for one replica's model and its work."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Work the memory out from a model repository, or from an LLM's config.json."),
    ] = None,
    context: Annotated[
        int | None, typer.Option(metavar="TOKENS", min=1, max=10**8, help="With --model: the longest text of an LLM.")
    ] = None,
    max_gpus: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most GPUs that one replica may span.")
    ] = None,
    replicas: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="How many replicas run at once.")] = 1,
    isolation: Annotated[
        Isolation,
        typer.Option(case_sensitive=False, help="Keep replicas safe from a neighbour's memory use, or its faults too."),
    ] = Isolation.NONE,
    region: Annotated[
        str, typer.Option(metavar="NAME", callback=known_region, help="Only types offered there.")
    ] = prices.REGION,
    cpu: Annotated[
        str | None, typer.Option(metavar="CORES", help="CPU for one replica. Default: 500m, or the model's.")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The node's memory for one replica. Default: 2Gi, or the model's."),
    ] = None,
    architecture: Annotated[
        Architecture | None, typer.Option("--arch", case_sensitive=False, help="Only this CPU architecture.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every suggestion as JSON, cheapest first.")] = False,
) -> None:
    """Rank instance types and ways of sharing by what it costs to hold some replicas of a model.

    Costs are for the nodes alone, and types with no price are left out. `--isolation memory` rules out time-slicing,
    and `--isolation fault` rules out MPS too. If nothing fits, it names what comes closest and exits with 1.

    With --model, an LLM gets whole GPUs or a MIG instance, with room for its weights and two whole contexts. The
    context is its max_model_len, or else up to 8192 tokens. Any other model stays on one GPU. Each of its instances is
    allowed its files, 0.5 GiB, and the batch_memory_gib that add-model recorded or else half its files again. That is
    a guess at what a batch takes, so measure a large model.
    """
    one = _one_replica(gpu_memory, model, context)
    unlimited = replace(
        one,
        replicas=replicas,
        isolation=max(isolation, one.isolation, key=list(Isolation).index),
        region=region,
        cpu_millis=one.cpu_millis if cpu is None else _quantity(cpu_millis, cpu, "--cpu"),
        memory_mib=one.memory_mib if memory is None else _quantity(memory_mib, memory, "--memory"),
        architecture=architecture or one.architecture,
    )
    need = replace(
        unlimited,
        splits=tuple(split for split in one.splits if not max_gpus or split[0] <= max_gpus),
        spans=tuple(span for span in one.spans if not max_gpus or span.gpus * span.nodes <= max_gpus),
    )
    suggestions = _suggestions(need)
    if as_json:
        print(json.dumps([_as_json(each) for each in suggestions]))
    if not suggestions:
        raise CommandError("\n".join(map(paragraph, ["Nothing fits.", *_why_not(need, unlimited)])))
    if not as_json:
        print("\n\n".join(_sections(need, suggestions)))


def _suggestions(need: Need) -> list[Suggestion]:
    return suggest(need) or ([] if one_gpu_each(need) else suggest_across_nodes(need))


def _why_not(need: Need, unlimited: Need) -> list[str]:
    """`unlimited` is the need without --max-gpus."""
    wider = min(_suggestions(unlimited), key=lambda each: each.gpus * each.span, default=None)
    if wider is None:
        return closest(unlimited)
    gpus = wider.gpus * wider.span
    return [
        *closest(replace(need, splits=())),
        f"Raise --max-gpus to {gpus}: that many GPUs of {wider.type.name} hold a replica.",
    ]


def _one_replica(gpu_memory: float | None, model: Path | None, context: int | None) -> Need:
    if gpu_memory and not (model or context):
        return Need(gpu_memory, 1, splits=even_splits(gpu_memory), spans=even_spans(gpu_memory))
    if gpu_memory or not model:
        raise typer.BadParameter("Give either --gpu-memory GIB, or --model DIR with or without --context.")
    from eks_gpu.plan.serving.sizing import UnsizedError, need_of_folder  # loads protobuf

    try:
        return need_of_folder(model, context)
    except (UnsizedError, OSError) as error:
        raise CommandError(str(error)) from None


def _as_json(suggestion: Suggestion) -> dict[str, object]:
    spans = {"gpus": suggestion.gpus} if suggestion.gpus > 1 else {}
    spans |= {"nodes": suggestion.span} if suggestion.span > 1 else {}
    return {"pool": suggestion.pool, "monthlyUsd": suggestion.monthly_usd, **spans}


def _quantity(parse: Callable[[str], int], text: str, option: str) -> int:
    try:
        if len(text) > 20:
            raise ValueError("That is more than any node has.")
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=f"'{option}'") from None


def _sections(need: Need, suggestions: Sequence[Suggestion]) -> Iterator[str]:
    shown = suggestions[:_ROWS]
    whole = one_gpu_each(need) or shown[0]
    yield paragraph(
        f"{counted(need.replicas, 'replica')} in {need.region}, isolation: {need.isolation}. Each has"
        f" {need.gpu_memory_gib:g} GiB of GPU memory plus {PROCESS_OVERHEAD_GIB} for its process,"
        f" {need.cpu_millis / 1000:g} vCPU and {need.memory_mib / 1024:g} GiB of the node's memory."
    )
    header = ("NODES", "GPU", "SHARING", "GiB", "SHARE", "$/MONTH", "%WHOLE")
    yield table(header, (_row(each, whole) for each in shown), align="<<<>>>>")
    yield paragraph(
        "GiB and SHARE are one replica's part of its GPU's memory and compute. %WHOLE compares the cost with whole"
        f" GPUs for each replica: {whole.nodes} x {whole.type.name} at ${whole.monthly_usd:,.0f} a month."
    )
    yield "\n".join(dict.fromkeys(_TRADE_OFFS[each.mode] for each in shown))
    yield paragraph(" ".join(_caveats(need, shown)))
    yield "The cheapest, to paste under `config:` in a stack file:\n\n" + _pool_block(shown[0])


def _row(suggestion: Suggestion, whole: Suggestion) -> tuple[str, ...]:
    sharing = suggestion.profile.name if suggestion.profile else suggestion.mode.replace("time-slicing", "sliced")
    gpus = suggestion.gpus * suggestion.span
    whole_gpus = f"{gpus} whole" if gpus > 1 else "whole"
    return (
        f"{suggestion.nodes} x {suggestion.type.name}",
        suggestion.type.gpu.name.removeprefix("RTX "),
        whole_gpus if suggestion.mode == "whole" else f"{sharing} x{suggestion.per_gpu}",
        f"{suggestion.memory_gib * gpus:.1f}",
        f"{suggestion.compute_share * gpus:.0%}",
        f"{suggestion.monthly_usd:,.0f}",
        f"{suggestion.monthly_usd / whole.monthly_usd:.0%}",
    )


def _caveats(need: Need, shown: Sequence[Suggestion]) -> Iterator[str]:
    yield "This ranks by what fits, not by speed: GPUs differ many times over, so load-test your model."
    gpus, span = shown[0].gpus, shown[0].span
    if span > 1:
        yield (
            f"No node holds it, so the cheapest divides a replica among {span} nodes, which only vLLM can: set"
            f" `gpus: {gpus}` and `nodes: {span}` on the service. That is experimental; see docs/guides/llms.md."
        )
    elif gpus > 1:
        yield (
            f"The cheapest divides a replica among {gpus} GPUs: set `gpus: {gpus}` on the service, and for vLLM a"
            f" tensor_parallel_size of {gpus}. `--max-gpus 1` is for a model that cannot be divided."
        )
    if spare := shown[0].spare_nodes:
        yield f"The pool below may start {counted(spare, 'further node')} during an update, which the cost leaves out."
    if arm := dict.fromkeys(each.type.family for each in shown if each.type.architecture == "arm64"):
        yield f"Images for {', '.join(arm)} must be built for arm64; `--arch x86_64` leaves it out."
    if old := dict.fromkeys(each.type.gpu.name for each in shown if each.type.gpu.compute_capability < (8, 0)):
        yield f"There is no bfloat16 on the {' or '.join(old)}."
    yield f"Costs are for the nodes alone, on demand, at the prices of {prices.DATE} in {prices.REGION}."
    if need.region != prices.REGION:
        yield f"Those of {need.region} may be higher."


def _pool_block(suggestion: Suggestion) -> str:
    lines = ["  eks-gpu:gpuPools:", "    models:"]
    for key, value in suggestion.pool.items():
        text = (
            str(value)
            if isinstance(value, str | int)
            else yaml.safe_dump(value, default_flow_style=True, sort_keys=False)
        )
        lines.append(f"      {key}: {text.strip()}")
    return "\n".join(lines)
