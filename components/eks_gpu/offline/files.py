"""Turns a rehearsal into the files that `eks-gpu render` writes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import yaml

from eks_gpu.core.credentials import masked
from eks_gpu.core.registries import NO_MIRROR, Mirror
from eks_gpu.offline.resources import DeclaredResource, Rehearsal
from eks_gpu.plan.pools.nccl import nccl_job_name, nccl_manifests
from eks_gpu.plan.pools.pool import PoolPlan

FOLDERS = {"values": ".yaml", "manifests": ".yaml", "dashboards": ".json"}

_HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
_HEADER = (
    "# Written by `eks-gpu render`. IDs and ARNs are stand-ins. Secrets, and text that looks like one, are masked.\n"
)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Go's YAML readers take more words for numbers and booleans than PyYAML does, such as 1e3 and y.
        risky = re.fullmatch(r"[-+.]?\d[\w.+-]*|[yYnN]", text) and not re.search(r"[g-np-wyzG-NP-WYZ]", text[1:])
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else "'" if risky else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def rendered_files(rehearsal: Rehearsal, pools: Iterable[PoolPlan], mirror: Mirror = NO_MIRROR) -> dict[str, str]:
    """Text by relative path."""
    resources = [replace(resource, inputs=masked(resource.inputs)) for resource in rehearsal.resources]
    listed = [
        {"urn": r.urn, "type": r.type, "name": r.name, "inputs": r.inputs, "dependencies": r.dependencies}
        for r in resources
    ]
    files = {"resources.json": json.dumps(listed, indent=2) + "\n"}
    entries = [entry for resource in resources for entry in _files_of(resource)]
    entries += [
        ("manifests", nccl_job_name(p.name), _yaml(*nccl_manifests(p, mirror))) for p in pools if p.efa_per_node
    ]
    for folder, name, text in entries:
        stem = f"{folder}/{re.sub(r'[^A-Za-z0-9_.-]', '-', name).lstrip('.')}"
        paths = (f"{stem}{f'-{n}' if n > 1 else ''}{FOLDERS[folder]}" for n in range(1, len(entries) + 1))
        files[next(path for path in paths if path not in files)] = text
    return files


def _files_of(resource: DeclaredResource) -> Iterator[tuple[str, str, str]]:
    inputs = resource.inputs
    if resource.type == _HELM_RELEASE:
        yield "values", str(inputs["chart"]).rstrip("/").rpartition("/")[2], _yaml(inputs.get("values", {}))
    elif resource.type.startswith("kubernetes:") and "kind" in inputs and not resource.type.endswith("Patch"):
        metadata = {"name": resource.name, **inputs.get("metadata", {})}
        head = {"apiVersion": inputs["apiVersion"], "kind": inputs["kind"], "metadata": metadata}
        yield "manifests", f"{inputs['kind'].lower()}-{metadata['name']}", _yaml({**head, **inputs, **head})
        if "grafana_dashboard" in (metadata.get("labels") or ()) and isinstance(inputs.get("data"), dict):
            for key, dashboard in inputs["data"].items():
                yield "dashboards", key.removesuffix(".json"), dashboard


def _yaml(*documents: Any) -> str:
    return _HEADER + yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
