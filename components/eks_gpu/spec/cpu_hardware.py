"""A CPU pool's `hardware` key: what the catalog does not know about its instance type."""

from pydantic import Field

from eks_gpu.spec.base import Spec
from eks_gpu.spec.hardware import Architecture


class CpuHardwareSpec(Spec):
    """Gives a type's price, or describes a type newer than the catalog.

    A new type needs `vcpus`, `memoryGib` and `architecture`.
    """

    vcpus: int | None = Field(default=None, ge=1, le=4096, description="vCPUs of one node.")
    memory_gib: float | None = Field(default=None, ge=1, le=65536, description="Memory of one node.")
    architecture: Architecture | None = Field(default=None, description="The CPU's, which chooses the node image.")
    hourly_usd: float | None = Field(
        default=None, gt=0, le=100_000, description="What one node costs you. A `budget` needs every type's price."
    )
