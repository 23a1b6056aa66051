"""The sandbox's copy of Pulumi.yaml and the stack files. Pulumi writes to those, so it never gets the user's."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from eks_gpu.core.names import digest
from eks_gpu.stackfile.engine_config import SECRET_STAND_IN
from eks_gpu.stackfile.project import Project, Stack
from eks_gpu_sandbox.locking import locked, write_atomically
from eks_gpu_sandbox.state import Sandbox

_KEY_ROUNDS = 1_000_000  # what Pulumi's passphrase provider uses
_SIGN_IN_KEYS = ("aws:profile", "aws:assumeRole", "aws:accessKey", "aws:shared", "aws:endpoints", "aws:allowedAccount")


def folder_of(sandbox: Sandbox, project: Project) -> Path:
    return sandbox.folder / "pulumi" / "projects" / digest(str(project.root.resolve()))


def copy_of(sandbox: Sandbox, stack: Stack) -> Path:
    return folder_of(sandbox, stack.project) / f"Pulumi.{stack.name}.yaml"


def refresh(sandbox: Sandbox, project: Project) -> Path:
    """Copies what has changed, so a `pulumi config set` in the sandbox lasts until the user next edits that file."""
    folder, stacks = folder_of(sandbox, project), project.stacks()
    deployed = sandbox.stack
    if folder == folder_of(sandbox, deployed.project):
        stacks[deployed.name] = deployed  # its file may be anywhere
    with locked(sandbox.folder / "locks" / "projects"):
        write_atomically(folder / "Pulumi.yaml", _project_text(project))
        for stack in stacks.values():
            copy, text = copy_of(sandbox, stack), stack.file.read_bytes()
            original = copy.with_suffix(".original")
            if not (copy.exists() and original.exists() and original.read_bytes() == text):
                note = sandbox.note if stack.file == deployed.file else lambda *_: None
                copy.write_bytes(_stack_text(sandbox, text, note))
                original.write_bytes(text)
    return folder


# These edit YAML nodes, not values: the engine must still see 1.30 and 012345670123 as they were written.


def _project_text(project: Project) -> str:
    source = next(file for file in (project.root / "Pulumi.yaml", project.root / "Pulumi.yml") if file.exists())
    root = yaml.compose(source.read_bytes())
    assert root is not None, "find_project refuses an empty file"
    _remove(root, "main", "stackConfigDir", "backend")
    if isinstance(_child(root, "config"), yaml.ScalarNode):  # the old name of stackConfigDir
        _remove(root, "config")
    _add(root, "main", str(project.program))
    for _, package in packages.value if isinstance(packages := _child(root, "packages"), yaml.MappingNode) else ():
        place = _child(package, "source") or package
        if isinstance(place, yaml.ScalarNode) and place.value.startswith("."):
            place.value = str(project.root / place.value)
    options = _child(_child(root, "runtime"), "options")
    if options is not None:
        named = _child(options, "virtualenv")
        _remove(options, "virtualenv", "toolchain")
        # Without one of its own, the project runs in the environment that runs the sandbox.
        if named is not None and (project.root / named.value).is_dir():
            _add(options, "virtualenv", str(project.root / named.value))
    return str(yaml.serialize(root, allow_unicode=True))


def _stack_text(sandbox: Sandbox, text: bytes, note: Callable[..., None]) -> bytes:
    try:
        root = yaml.compose(text)
    except yaml.YAMLError:
        return text  # for Pulumi to report
    if not isinstance(root, yaml.MappingNode):
        return text
    if _child(root, "secretsprovider") is not None:
        note("stand-in", "secretsprovider", "a passphrase of the sandbox's own")
    _remove(root, "secretsprovider", "encryptedkey", "encryptionsalt")
    salt, stand_in = _encryption(sandbox)
    _add(root, "encryptionsalt", salt)
    config = _child(root, "config")
    for key, value in config.value if isinstance(config, yaml.MappingNode) else ():
        for secret in _secrets_in(value, set()):
            _remove(secret, "secure")
            _add(secret, "secure", stand_in)
            note("stand-in", key.value, f"the secret is not decrypted, and reads {SECRET_STAND_IN}")
        if str(key.value).startswith(_SIGN_IN_KEYS):
            note("stand-in", key.value, "not used: the sandbox has credentials of its own")
    return str(yaml.serialize(root, allow_unicode=True)).encode()


def _secrets_in(node: yaml.Node, seen: set[int]) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.ScalarNode) or id(node) in seen:
        return
    seen.add(id(node))
    if len(node.value) == 1 and _child(node, "secure") is not None:
        yield node
        return
    for item in node.value:
        yield from _secrets_in(item[1] if isinstance(node, yaml.MappingNode) else item, seen)


def _encryption(sandbox: Sandbox) -> tuple[str, str]:
    """An `encryptionsalt` for the sandbox's passphrase, and the stand-in for a secret encrypted under it."""
    if sandbox.recall("encryption") is None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        salt, passphrase = os.urandom(8), sandbox.environment()["PULUMI_CONFIG_PASSPHRASE"]
        cipher = AESGCM(hashlib.pbkdf2_hmac("sha256", passphrase.encode(), salt, _KEY_ROUNDS))

        def encrypt(text: str) -> str:
            nonce = os.urandom(12)
            return f"v1:{b64encode(nonce).decode()}:{b64encode(cipher.encrypt(nonce, text.encode(), None)).decode()}"

        sandbox.remember("encryption", [f"v1:{b64encode(salt).decode()}:{encrypt('pulumi')}", encrypt(SECRET_STAND_IN)])
    salt_line, stand_in = sandbox.recall("encryption")
    return salt_line, stand_in


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


def _remove(node: yaml.Node, *names: str) -> None:
    node.value = [(key, value) for key, value in node.value if key.value not in names]


def _add(node: yaml.Node, name: str, text: str) -> None:
    node.value.append((yaml.ScalarNode("tag:yaml.org,2002:str", name), yaml.ScalarNode("tag:yaml.org,2002:str", text)))
