"""Secrets in plain text anywhere in a stack file: in our keys, in those of others, and in comments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from eks_gpu.core.credentials import MASK, find_credentials, masked
from eks_gpu.core.findings import Finding, Report
from eks_gpu.plan.plain_secrets import PLAIN_SECRET, check_plain_secrets
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.reading import parsed
from eks_gpu.stackfile.secrets import MISSING_SECRET, named_secrets

_QUOTE_NO_SECRET = (PLAIN_SECRET, "plain-credential", "secret-in-clear")


def check_config(config: StackConfig, spec: PlatformSpec, report: Report) -> None:
    """After the planners, which know better advice for some places."""
    check_plain_secrets(_in_the_clear(config), report, named=named_secrets(spec))


def check_comments(file: Path, config: StackConfig) -> Iterator[Finding]:
    lines = file.read_text("utf-8", "replace").split("\n") if file.is_file() else []  # a pipe is read only once
    comments = {at: found[1] for at, line in enumerate(lines, 1) if (found := re.search(r"(?:^|\s)#(.*)", line))}
    for credential in find_credentials(comments)[:100]:
        if not any(credential.text in value for value in config.values.values()):  # such as in a script
            message = (
                f"This comment seems to hold {credential.kind}. Remove it, and change the secret if it was ever"
                " committed."
            )
            yield Finding("warning", PLAIN_SECRET, "", message, int(credential.path[0]))


def without_secrets(findings: Sequence[Finding], config: StackConfig) -> Iterator[Finding]:
    """A message that quotes a wrong value must not carry a secret into a log."""
    secrets: dict[str, list[str]] = {}
    for credential in find_credentials(_in_the_clear(config)) if findings else ():
        secrets.setdefault(".".join(credential.path), []).append(credential.text)
    for finding in findings:
        message = finding.message
        if finding.path in secrets and finding.code == "needs-quotes":
            message = "YAML does not read this as it is written. Put it in quotes."
        elif finding.severity == "error" and finding.code not in _QUOTE_NO_SECRET:
            for text in secrets.get(finding.path, ()):
                message = re.sub(re.escape(text[:20]) + r"[^\s'\"]*", MASK, message.replace(text, MASK))
            if finding.code == "secret-missing" and MASK in message:  # a command with a mask in it cannot be run
                message = MISSING_SECRET
        yield replace(finding, message=masked(message) if finding.path in secrets else message)


def _in_the_clear(config: StackConfig) -> dict[str, object]:
    return {config.short(key): parsed(text) for key, text in config.values.items() if key not in config.secret_keys}
