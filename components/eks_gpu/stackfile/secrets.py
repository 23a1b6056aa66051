"""Secrets are top-level config keys that the spec names. No message holds a value."""

import re

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.plan.serving.api_key import check_key_value
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.secret_references import secret_references
from eks_gpu.stackfile.engine_config import StackConfig

NESTED_SECRET = (
    "A `secure:` value in this key would reach Pulumi's state as plain text. Write it in the clear if it is no secret."
    " Otherwise store it with `pulumi config set --secret NAME`, and give NAME in `apiKey`, `secretEnv`,"
    " `monitoring.alerts` or `clientSecret`, or write $(secret:NAME) in `helmValues`."
)
MISSING_SECRET = (
    "The stack has no secret of this name. Write a config key's name here, never the secret itself, and set"
    " that key with `pulumi config set --secret NAME`."
)


def secret_places(spec: PlatformSpec) -> list[tuple[str, str]]:
    """Each place in the spec that names a config key, with that key. Text in `helmValues` may name several."""
    parts = {f"triton.{name}": service.secret_keys for name, service in spec.triton.items()}
    parts["monitoring"] = spec.monitoring.secret_keys
    places = [(f"{part}.{path}", key) for part, keys in parts.items() for path, key in keys.items()]
    return places + secret_references({"helmValues": spec.helm_values})


def named_secrets(spec: PlatformSpec) -> dict[str, str]:
    return dict(secret_places(spec))


def check_secrets(spec: PlatformSpec, config: StackConfig, report: Report) -> None:
    for path, name in secret_places(spec):
        key = config.full(name)
        if key is None:
            report.at(path).error("secret-missing", _missing(name, config))
        elif key not in config.secret_keys:
            report.at(path).error(
                "secret-in-clear",
                f"`{name}` is stored as plain text. Encrypt it with `pulumi config set --secret {name}`, and change"
                " the secret if the file was ever committed.",
            )


def refuse_unusable_keys(spec: PlatformSpec, config: StackConfig) -> None:
    """For the engine's configuration, which alone has the secrets' values."""
    report = Report("triton")
    for name, service in spec.triton.items():
        if service.api_key and (key := config.full(service.api_key)):
            check_key_value(service.api_key, config.values[key], report.at(name, "apiKey"))
    report.raise_if_refused()


def _missing(name: str, config: StackConfig) -> str:
    if meant := nearest(name, map(config.short, sorted(config.secret_keys))):
        return "The stack has no secret of this name." + did_you_mean(f"`{meant}`")
    if _looks_like_a_name(name):
        return f"The stack has no secret `{name}`. Set it with `pulumi config set --secret {name}`."
    return MISSING_SECRET


def _looks_like_a_name(text: str) -> bool:
    """False for a token that was pasted where its key's name belongs, which must not reach a CI log."""
    return bool(re.fullmatch(r"[\w:-]{1,30}", text)) and len(re.findall(r"[A-Z]+|[0-9]", text)) <= 3
