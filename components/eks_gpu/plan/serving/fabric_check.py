"""Runs before a group's engine, and stops the pod unless NCCL can use EFA. Only the standard library is here."""

import ctypes
import os
import sys

_LIBFABRIC_API = 1 << 16 | 18  # 1.18, the oldest that aws-ofi-nccl takes


def obstacle() -> str | None:
    name = os.environ["NCCL_NET_PLUGIN"]
    file = name if ".so" in name else f"libnccl-net-{name}.so"  # as NCCL reads the variable
    try:
        find_devices = ctypes.CDLL(file).fi_getinfo  # of the very libfabric that the plugin is linked to
    except (OSError, AttributeError) as error:
        return (
            f"the image has no working aws-ofi-nccl ({error}). Build one with the EFA libraries, as"
            " docs/guides/llms.md shows, and set the service's `image`."
        )
    os.environ["FI_PROVIDER"] = "efa"
    if status := find_devices(_LIBFABRIC_API, None, None, ctypes.c_uint64(0), None, ctypes.byref(ctypes.c_void_p())):
        return (
            f"libfabric finds no EFA device (fi_getinfo gave {status}). Run `eks-gpu verify`, which checks the node."
            " For libfabric's own account, add FI_LOG_LEVEL: info to the service's `env`."
        )
    return None


if __name__ == "__main__":
    if reason := obstacle():
        sys.exit(f"error: NCCL would fall back to TCP, because {reason}")
    print("NCCL can use EFA.")
