"""`eks-gpu images`: every image and chart that a stack pulls, and the commands that copy them to its registry."""

import json
from typing import Annotated

import typer

from eks_gpu.cli.output import CommandError, table
from eks_gpu.cli.stacks import StackArgument, accepted
from eks_gpu.core.terminal import printable
from eks_gpu.plan.images import stack_images
from eks_gpu.plan.mirroring import copy_commands
from eks_gpu.stackfile.project import find_stack

_NO_REGISTRY = "The stack has no mirror to copy to. Write `eks-gpu:registry: <host>/<path>` in its file."


def images(
    stack: StackArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print each image's source and target as JSON.")] = False,
    script: Annotated[bool, typer.Option("--script", help="Print only the commands, as a bash script.")] = False,
) -> None:
    """List every image and chart that a stack pulls, and print the commands that copy them to its `registry`.

    The list includes the charts' hooks, the operators' daemons, the image of `verify --nccl`, and public images that
    you name in `image` or `helmValues`. The commands need crane, Helm for charts, and the AWS CLI for ECR.
    """
    if as_json and script:
        raise typer.BadParameter("Give either --json or --script.")
    plan, _ = accepted(find_stack(stack))
    pulls = stack_images(plan.spec, plan.pools, plan.services, plan.addons)
    if as_json:
        print(json.dumps([{"source": pull.source, "target": pull.target} for pull in pulls]))
        return
    charts = [addon.addon.chart for addon in plan.addons.values()]
    commands = copy_commands(pulls, charts, plan.spec.registry.mirror)
    if script:
        if not commands:
            raise CommandError(_NO_REGISTRY)
        print(printable("\n".join(["#!/usr/bin/env bash", "set -euo pipefail", *commands])))
        return
    print(table(("Image", "Used by"), [(pull.source, ", ".join(pull.used_by)) for pull in pulls], align="<<"))
    print("EKS's own add-ons come from AWS's registry in the cluster's region.\n")
    rows = [(chart.name, chart.version, chart.repository) for chart in charts]
    print(table(("Chart", "Version", "Repository"), rows, align="<<<"), end="\n\n")
    heading = "To copy them, run these where both the internet and your registry can be reached:"
    print(printable("\n".join([heading, *commands])) if commands else _NO_REGISTRY)
