"""Runs as the first process of every pod in a group. It gets this file's text, so only the standard library is here.

The leader holds a connection to each worker. No engine starts before the group is whole, however far apart its nodes
came, and when one member goes, however abruptly, the others stop too.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_NO_NEGATIVE_FLAG = ("disable_log_stats", "aggregate_engine_logging", "hf_token")
_BOOLEANS = {"true": True, "false": False}


def parallel_sizes(written: dict[str, Any], gpus: int, nodes: int) -> dict[str, int]:
    """Layers are divided among nodes, and each layer among a node's GPUs, unless model.json uses every GPU itself."""
    tensor, pipeline = (written.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline"))
    if not (type(tensor) is type(pipeline) is int and tensor > 0 and tensor * pipeline == gpus * nodes):
        tensor, pipeline = gpus, nodes
    return {"tensor_parallel_size": tensor, "pipeline_parallel_size": pipeline}


def engine_settings(written: dict[str, Any], group: dict[str, Any], rank: int, leader: str) -> dict[str, Any]:
    return {
        # One node may still be downloading long after another has loaded its layers.
        "distributed_timeout_seconds": group["startupSeconds"],
        "cpu_distributed_timeout_seconds": group["startupSeconds"],
        # The leader's vLLM would take any text for true, and a worker's would refuse it.
        **{key: _BOOLEANS.get(str(value).lower(), value) for key, value in written.items()},
        **parallel_sizes(written, group["gpus"], group["nodes"]),
        "distributed_executor_backend": "mp",
        "nnodes": group["nodes"],
        "node_rank": rank,
        "master_addr": leader,
    }


def worker_command(settings: dict[str, Any]) -> list[str]:
    """Flags, since `--config` drops every setting that is false."""
    command = ["vllm", "serve", settings["model"], "--headless"]
    for key, value in settings.items():
        flag = key.replace("_", "-")
        if key == "model" or value is None or value == [] or (value is False and key in _NO_NEGATIVE_FLAG):
            continue
        if isinstance(value, bool):
            command.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list):
            command += [f"--{flag}", *map(_word, value)]
        else:
            command.append(f"--{flag}={_word(value)}")
    return command


def _word(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _model(repository: str) -> tuple[Path, dict[str, Any]]:
    files = [file for file in Path(repository).glob("*/*/model.json") if file.parent.name.isdecimal()]
    if len(files) != 1:
        raise ValueError(f"A group runs one version of one vLLM model, and `models` has {len(files)} model.json files.")
    try:
        written = json.loads(files[0].read_bytes())
    except ValueError as error:
        raise ValueError(f"{files[0]} is not JSON ({error}). Correct it.") from None
    if not isinstance(written, dict) or not isinstance(written.get("model"), str):
        raise ValueError(f'{files[0]} names no model. Write "model": "org/name" in it.')
    if written.get("data_parallel_size", 1) != 1:
        raise ValueError(f"A group is one engine. Remove data_parallel_size from {files[0]}, and raise `replicas`.")
    return files[0], written


def _gather(address: str, port: int, workers: int) -> list[socket.socket]:
    print(f"Waiting for the group's {workers} other pods.", flush=True)
    links: list[socket.socket] = []
    with socket.create_server((address, port)) as server:
        while len(links) < workers:
            links.append(server.accept()[0])
            # A worker sends nothing, so a link that can be read has ended.
            links = [link for link in links if not select.select([link], [], [], 0)[0]]
    for link in links:
        link.sendall(b"!")
    return links


def _join(leader: str, port: int) -> socket.socket:
    print(f"Waiting for the leader {leader}, and for the rest of its group.", flush=True)
    while True:
        try:
            link = socket.create_connection((leader, port), timeout=5)
            link.settimeout(None)
            _keep_alive(link)
            if link.recv(1):
                return link
        except OSError:  # its name does not resolve before it has a node
            pass
        time.sleep(1)


def _keep_alive(link: socket.socket) -> None:
    """A node that has died closes nothing. This finds out in a minute."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 10), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 5)):
        link.setsockopt(socket.IPPROTO_TCP, option, value)


def _supervise(command: list[str], links: list[socket.socket], *, is_leader: bool) -> str | None:
    """Returns why it ended, or None if it was asked to. A worker stays until its leader has sent the last reply."""
    child, asked = subprocess.Popen(command), []

    def stop(*_: object) -> None:
        asked.append(True)
        if is_leader:
            child.terminate()

    signal.signal(signal.SIGTERM, stop)
    while child.poll() is None and not select.select(links, [], [], 0.5)[0]:
        pass
    status = child.poll()
    child.kill()
    for link in links:
        link.close()
    if asked:
        return None
    if status is None:
        return f"{'A worker' if is_leader else 'The leader'} has stopped, so this pod stops too. Its log says why."
    return f"{command[0]} ended with status {status}."


def _run(group: dict[str, Any], server: list[str]) -> str | None:
    file, written = _model(group["repository"])
    if rank := int(os.environ["LWS_WORKER_INDEX"]):
        link = _join(os.environ["LWS_LEADER_ADDRESS"], group["port"])
        Path(group["joinedFile"]).touch()
        # By address: a DNS cache may still hold that of the last leader.
        command = worker_command(engine_settings(written, group, rank, link.getpeername()[0]))
        return _supervise(command, [link], is_leader=False)
    address = os.environ["VLLM_HOST_IP"]
    file.write_text(json.dumps(engine_settings(written, group, 0, address), indent=2))
    links = _gather(address, group["port"], group["nodes"] - 1)
    for link in links:
        _keep_alive(link)
    return _supervise(server, links, is_leader=True)


def _leave_when_asked() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default for it


def main(settings: str, *server: str) -> None:
    group = json.loads(settings)
    _leave_when_asked()
    try:
        failure = _run(group, list(server))
    except (OSError, ValueError) as error:
        failure = str(error)
    if failure:
        _leave_when_asked()
        print(f"error: {failure}", file=sys.stderr, flush=True)
        time.sleep(group["pauseSeconds"])  # the controller deletes a failed group at once, and its logs with it
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
