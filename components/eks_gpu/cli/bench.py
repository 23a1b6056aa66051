"""`eks-gpu bench`: what can one pod do, and how many does a request rate take?"""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from eks_gpu.cli.bench_report import as_data, print_progress, print_report
from eks_gpu.cli.bench_target import HERE, one_pod, read_headers, split_url
from eks_gpu.cli.cluster_options import ContextOption, KubeconfigOption
from eks_gpu.cli.hardware_options import positive
from eks_gpu.cli.output import CommandError, print_error
from eks_gpu.cli.results import JsonOption
from eks_gpu.cli.signals import stops_unwind
from eks_gpu.cli.stacks import accepted
from eks_gpu.live.bench.aiperf import AiPerf
from eks_gpu.live.bench.conclusion import Subject, conclude
from eks_gpu.live.bench.curve import curve
from eks_gpu.live.bench.inputs import Samples, read_samples
from eks_gpu.live.bench.perf_analyzer import PerfAnalyzer
from eks_gpu.live.bench.runs import BenchError, Driver, Endpoint
from eks_gpu.live.bench.search import Goal, search
from eks_gpu.live.bench.sizing import counted_by
from eks_gpu.live.bench.station import Station
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.spec.platform import Environment
from eks_gpu.stackfile.project import find_stack

_PROMPT_WORDS, _REPLY_TOKENS = 200, 128


def _number(metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, callback=_sensible, help=text)
    return option


def _sensible(number: float | None) -> float | None:
    if positive(number) and number and not 1e-6 <= number <= 1e9:
        raise typer.BadParameter("Give a number between a millionth and a billion.")
    return number


def bench(
    stack: Annotated[str | None, typer.Argument(metavar="STACK|FILE", help="A stack's name, or its file.")] = None,
    service: Annotated[str | None, typer.Argument(metavar="SERVICE", help="An entry under `triton`.")] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Send from this machine to this server. End OpenAI's with /v1."),
    ] = None,
    rps: Annotated[float | None, _number("N", "The requests a second that the service must take.")] = None,
    p95_ms: Annotated[float | None, _number("MS", "The time within which 95% must have their whole answer.")] = None,
    first_token_ms: Annotated[float | None, _number("MS", "For an LLM: a p95 goal for the first token too.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one that is no other's step.")] = None,
    input_: Annotated[
        Path | None,
        typer.Option("--input", metavar="PATH", help="Real inputs: lines of a .txt, files, or the tool's own JSON."),
    ] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", min=1, help="Inputs in each request. Default: 1.")] = None,
    prompt_words: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=100_000, help=f"Of an LLM's made-up prompts. Default: {_PROMPT_WORDS}."),
    ] = None,
    reply_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=1, help=f"The limit of an LLM's replies. Default: {_REPLY_TOKENS}.")
    ] = None,
    key_env: Annotated[
        str | None,
        typer.Option(metavar="VARIABLE", help="Send its value as a bearer token. Default: the pod's own key."),
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VARIABLE", help="Send the variable's value in this header.")
    ] = None,
    seconds: Annotated[int, typer.Option(metavar="N", min=1, max=900, help="The least time at each load.")] = 15,
    max_concurrency: Annotated[int, typer.Option(metavar="N", min=1, max=1024, help="Where doubling ends.")] = 256,
    hourly_usd: Annotated[float | None, _number("USD", "One pod's price. Default: its part of the node's.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw latency against throughput.")] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the load pod, with Python 3 and the tool in it.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Load a pod of a prod stack without being asked.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Load-test one pod, and say how many replicas a request rate needs. Exits with 1 if the goal cannot be met.

    It also exits with 1 if the test cannot run, or if `check` would refuse the advised keys. The load comes from
    NVIDIA's perf_analyzer, or from AIPerf for the OpenAI API, which is the only way to test a decoupled model.

    The advised replicas.min carries --rps at all times, so lower it for a daily peak that builds up slowly.
    replicas.max is a quarter more. The cost is the pods' part of their nodes' on-demand price, without empty slots.

    --input takes a .txt file with a request on each line, where tabs separate several text inputs. A .json or .jsonl
    file is perf_analyzer's --input-data, or for the OpenAI API has {"text": "..."} on each line. Any other file, or
    each file of a folder, is sent whole, as for audio. Without --input, the requests are made up.

    A key must admit Triton's groups inference, metadata, model-config and statistics. perf_analyzer takes headers only
    as arguments, so `ps` shows them on the machine where it runs.

    The tool runs in a temporary pod on a system node, which installs it from PyPI. Where pods cannot reach PyPI, give
    --image, such as a copy of NVIDIA's tritonserver:26.10-py3-sdk for perf_analyzer. AIPerf on Graviton system nodes
    needs an image too.

    With --url, which should lead to one pod, and in the sandbox, the tool runs on this machine. It is taken from the
    PATH, or fetched into ~/.cache/eks-gpu. perf_analyzer needs Linux, OpenSSL 3 and glibc 2.38; on an older x86-64
    system the `sandbox` extra lets it fetch that glibc. AIPerf needs Python 3.13 or older and 1 GB of disk. For HTTPS
    with an authority of your own, set SSL_CERT_FILE.
    """
    goal = _goal(rps, p95_ms, first_token_ms)
    headers = read_headers(key_env, header or [])
    _check_plot(plot)
    subject = None
    reach: AbstractContextManager[tuple[Station, Endpoint, str]]
    if stack:
        found_stack = find_stack(stack)
        plan, config = accepted(found_stack)
        subject = Subject(plan, _service(plan, service), found_stack.project.root)
        reach = one_pod(
            found_stack,
            plan,
            config,
            subject.service,
            headers=headers,
            kubeconfig=kubeconfig,
            context=context,
            image=image,
        )
        is_openai = subject.service.openai_endpoint is not None
    if url:
        _refuse("With --url no cluster is used.", image=image, kubeconfig=kubeconfig, context=context)
        address, ends_in_v1 = split_url(url)
        reach, is_openai = nullcontext((HERE, Endpoint(address, headers), address)), is_openai if stack else ends_in_v1
    elif not stack:
        raise typer.BadParameter("Name a stack and one of its services, or give --url.")
    if is_openai:
        _refuse("The OpenAI API takes one prompt in a request.", batch=batch)
    else:
        for_llms = {"first_token_ms": first_token_ms, "prompt_words": prompt_words, "reply_tokens": reply_tokens}
        _refuse("It is for the OpenAI API: a service with `api: openai`, or a --url that ends in /v1.", **for_llms)
    counted = counted_by(subject.service.spec) if subject else None
    try:
        samples = read_samples(input_) if input_ else Samples()
        if subject and subject.plan.spec.environment is Environment.PROD and not yes:
            _ask(subject.service)
        with stops_unwind(), reach as (station, endpoint, target):
            driver: Driver
            if is_openai:
                lengths = {"prompt_words": prompt_words or _PROMPT_WORDS, "reply_tokens": reply_tokens or _REPLY_TOKENS}
                driver = AiPerf(station, endpoint, model=model, counted=counted, samples=samples, **lengths)
            else:
                driver = PerfAnalyzer(
                    station, endpoint, model=model, counted=counted, samples=samples, batch=batch or 1
                )
            print_error(f"Testing {driver.model} at {target} with {driver.tool}, from {station.place}")
            found = search(driver, goal, seconds=seconds, max_concurrency=max_concurrency, show=print_progress)
    except BenchError as error:
        raise CommandError(str(error)) from error
    conclusion = conclude(found, driver, subject, hourly_usd=hourly_usd)
    if as_json:
        print(json.dumps({"target": target, "model": driver.model, "tool": driver.tool, **as_data(found, conclusion)}))
    else:
        print_report(found, conclusion, subject)
    if plot:
        _write(plot, curve(found, f"{driver.model} at {target}"))
    if conclusion.errors:
        raise typer.Exit(1)


def _goal(rps: float | None, p95_ms: float | None, first_token_ms: float | None) -> Goal | None:
    if rps and p95_ms:
        return Goal(rps, p95_ms, first_token_ms)
    if rps or p95_ms or first_token_ms:
        raise typer.BadParameter("A goal takes both --rps and --p95-ms. With no goal, only the curve is measured.")
    return None


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise typer.BadParameter(f"{reason} Leave it out.", param_hint=f"--{name.replace('_', '-')}")


def _service(plan: PlatformPlan, name: str | None) -> ServicePlan:
    if not plan.services:
        raise typer.BadParameter("The stack has no entry under `triton`. Add one, or give --url alone.")
    if name not in plan.services:
        raise typer.BadParameter(f"Choose among {', '.join(plan.services)}.", param_hint="SERVICE")
    return plan.services[name]


def _ask(service: ServicePlan) -> None:
    print_error(
        f"This overloads one pod of {service.name} in prod for some minutes. Its other clients will wait longer or"
        " fail, alerts may fire, and the autoscaler may add pods."
    )
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("Nothing was sent. Where nobody can answer, add --yes.")


def _check_plot(file: Path | None) -> None:
    if file and (file.suffix != ".svg" or file.is_dir() or not file.parent.is_dir()):
        raise typer.BadParameter("Name an .svg file in a folder that exists.", param_hint="--plot")


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"{file} cannot be written: {error.strerror}.") from error
