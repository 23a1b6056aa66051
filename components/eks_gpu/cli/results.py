"""How `doctor` and `verify` print their results."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated

import typer

from eks_gpu.cli.output import wrapped
from eks_gpu.core.terminal import printable
from eks_gpu.live.results import Result, Status

JsonOption = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]

_COLOURS = {Status.OK: "green", Status.FAILED: "red", Status.SKIPPED: None}
_MARGIN = max(map(len, Status)) + 2


def report(stack: str, results: Iterable[Result], *, as_json: bool) -> None:
    """Prints each result as it comes, then the verdict. Exits with 1 if one failed."""
    seen = []
    for result in results:
        seen.append(result)
        if not as_json:
            _print(result)
    counts = Counter(result.status for result in seen)
    failed, complete = bool(counts[Status.FAILED]), not counts[Status.UNKNOWN]
    if as_json:
        print(json.dumps({"stack": stack, "ok": not failed, "complete": complete, "results": list(map(asdict, seen))}))
    else:
        verdict = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        colour = "red" if failed else "green" if complete else "yellow"
        typer.secho(printable(f"\n{stack}: {verdict}"), fg=colour, bold=True)
    if failed:
        raise typer.Exit(1)


def _print(result: Result) -> None:
    status = typer.style(f"{result.status:<{_MARGIN}}", fg=_COLOURS.get(result.status, "yellow"), bold=True)
    # One line, so that nothing read from a cluster can start a line of its own in a CI log.
    text = " ".join(f"{result.check} {result.subject}: {result.message}".split())
    typer.echo(status + wrapped(text, " " * _MARGIN).lstrip())
    for command in result.commands:
        typer.echo(" " * (_MARGIN + 2) + printable(command))
