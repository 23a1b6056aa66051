"""How `verify` and `bench` may be told which cluster to use."""

from pathlib import Path
from typing import Annotated

import typer

KubeconfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this kubeconfig, and ask AWS nothing.")
]
ContextOption = Annotated[str | None, typer.Option(metavar="NAME", help="Use this context, and ask AWS nothing.")]
