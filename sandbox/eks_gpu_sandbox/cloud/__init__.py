"""The simulated AWS account: moto, with corrections where it differs from AWS."""

import sys

from eks_gpu_sandbox import processes
from eks_gpu_sandbox.state import Sandbox

NOT_SIMULATED = "NotSimulatedBySandbox"  # the error code of a call that moto lacks
STAND_IN_TAG = "sandbox-stand-in-for"  # a VPC, subnet or security group takes this tag's value as its id
MOUNT_NAME_TAG = "sandbox-mount-name"  # a Lustre takes this tag's value as its mount name
SOLD_OUT = "sold-out"  # the sandbox's fact that names a kind of capacity which no fleet gets


def start(sandbox: Sandbox) -> None:
    settings = {
        "MOTO_ACCOUNT_ID": sandbox.account,
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
        "MOTO_DISABLE_GLOBAL_CORS": "true",
    }
    command = [sys.executable, "-P", "-m", "eks_gpu_sandbox.cloud.server"]
    processes.start(sandbox, "moto", command, env=settings, ready=processes.listening(sandbox.port("aws")))
    sandbox.note("simulated", "AWS API", "moto, with corrections to EKS; it enforces no IAM policy, quota or capacity")
