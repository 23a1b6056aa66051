"""`eks-gpu schema`: a JSON Schema for editors."""

import json

from eks_gpu.stackfile.engine_config import NAMESPACE
from eks_gpu.stackfile.project import ProjectError, find_project
from eks_gpu.stackfile.schema import stack_file_schema


def schema() -> None:
    """Print a JSON Schema of stack files, with which an editor completes keys and marks misspelt ones.

    For the YAML language server, save it as stacks/schema.json and start each stack file with the line
    `# yaml-language-server: $schema=schema.json`.
    """
    try:
        project = find_project().name
    except ProjectError:
        project = NAMESPACE
    print(json.dumps(stack_file_schema(project), indent=2))
