"""NVIDIA's GPU models, as EC2 sells them."""

import re
from typing import NamedTuple

from eks_gpu.hardware.mig import MigProfile

# What a CUDA context and its libraries take before any model is loaded. An allowance: it varies with the framework.
PROCESS_OVERHEAD_GIB = 0.5


class GpuModel(NamedTuple):
    name: str
    compute_capability: tuple[int, int]
    usable_gib: float  # what CUDA can allocate: less than EC2's figure, after ECC and the driver's own share
    mig_profiles: tuple[MigProfile, ...] = ()
    first_ami_date: str | None = None  # of the first EKS image with a driver for it, if older images lack one
    known: bool = True  # false for a GPU that we have only a name and a size for

    @property
    def runs_current_cuda(self) -> bool:
        """CUDA 13, and with it current Triton images, dropped everything before the T4."""
        return self.compute_capability >= (7, 5)

    @property
    def has_bfloat16(self) -> bool:
        return self.compute_capability >= (8, 0)

    @property
    def max_mps_clients(self) -> int:
        """The device plugin's limit."""
        return 48 if self.compute_capability >= (7, 5) else 16

    @property
    def compute_slices(self) -> int:
        return max((profile.compute_slices for profile in self.mig_profiles), default=0)

    @property
    def memory_slices(self) -> int:
        return max((profile.size for profile in self.mig_profiles), default=0)


# Compute slices, memory slices and starts, as `nvidia-smi mig -lgipp` lists them.
_SEVEN_SLICES = (
    (1, 1, (0, 1, 2, 3, 4, 5, 6)),
    (1, 2, (0, 2, 4, 6)),
    (2, 2, (0, 2, 4)),
    (3, 4, (0, 4)),
    (4, 4, (0,)),
    (7, 8, (0,)),
)


def _seven_slices(*sizes: tuple[int, float]) -> tuple[MigProfile, ...]:
    """From the gigabytes in the name and the usable GiB of instances of 1, 2, 4 and 8 memory slices."""
    by_size = dict(zip((1, 2, 4, 8), sizes, strict=True))
    smallest, *others = (
        MigProfile(f"{compute}g.{by_size[size][0]}gb", compute, size, starts, by_size[size][1])
        for compute, size, starts in _SEVEN_SLICES
    )
    return (*_with_variants(smallest, "+me"), *others)


def _with_variants(profile: MigProfile, *suffixes: str) -> tuple[MigProfile, ...]:
    return (profile, *(profile._replace(name=profile.name + suffix) for suffix in suffixes))


_RTX_PRO_6000_PROFILES = (
    *_with_variants(MigProfile("1g.24gb", 1, 3, (0, 3, 6, 9), 23.1), "+gfx", "+me", "+me.all", "-me"),
    *_with_variants(MigProfile("2g.48gb", 2, 6, (0, 6), 47.38), "+gfx", "+me.all", "-me"),
    *_with_variants(MigProfile("4g.96gb", 4, 12, (0,), 95), "+gfx"),
)

# Where the usable memory and the MIG placements come from:
#   H100, H200: nvidia-smi, with driver 580.
#   A100: the mock GPU in NVIDIA's go-nvml.
#   RTX PRO 6000, B200: published nvidia-smi listings. The B200's and B300's placements are assumed to be the H200's.
#   T4, A10G, L4, L40S: the capacities in published PyTorch errors.
#   T4g, V100, RTX PRO 4500: estimates, with no MIG known.
MODELS = (
    GpuModel("V100", (7, 0), 31.7),
    GpuModel("T4", (7, 5), 14.5),
    GpuModel("T4g", (7, 5), 14.5),
    GpuModel("A10G", (8, 6), 22.0),
    GpuModel("L4", (8, 9), 22.0),
    GpuModel("L40S", (8, 9), 44.3),
    GpuModel("RTX PRO 4500", (12, 0), 31.0, first_ami_date="20260917"),
    GpuModel("RTX PRO 6000", (12, 0), 95, _RTX_PRO_6000_PROFILES),
    GpuModel("A100 40GB", (8, 0), 39.25, _seven_slices((5, 4.75), (10, 9.62), (20, 19.5), (40, 39.25))),
    GpuModel("A100 80GB", (8, 0), 78.5, _seven_slices((10, 9.62), (20, 19.5), (40, 39.25), (80, 78.5))),
    GpuModel("H100", (9, 0), 79.25, _seven_slices((10, 9.75), (20, 19.62), (40, 39.5), (80, 79.25))),
    GpuModel("H200", (9, 0), 140, _seven_slices((18, 16), (35, 32.5), (71, 69.75), (141, 140))),
    GpuModel("B200", (10, 0), 178.5, _seven_slices((23, 20.5), (45, 44.25), (90, 89.5), (180, 178.5))),
    # Usable memory is not published: each figure is the B200's ratio of usable to named memory, rounded down.
    GpuModel("B300", (10, 3), 266, _seven_slices((34, 30), (67, 65.5), (135, 134), (269, 266))),
)
_NEWEST_CAPABILITY = max(model.compute_capability for model in MODELS)
_USABLE_SHARE_OF_UNKNOWN_GPU = 0.95


def gpu_model(name: str, memory_mib: int) -> GpuModel:
    """The model with this name and about this much memory. Any other is taken to be new, and to have no MIG."""
    memory_gib = memory_mib / 1024
    for model in MODELS:
        if plain_name(model.name) == plain_name(name) and 0.88 <= model.usable_gib / memory_gib <= 1.01:
            return model
    return GpuModel(name, _NEWEST_CAPABILITY, round(memory_gib * _USABLE_SHARE_OF_UNKNOWN_GPU, 2), known=False)


def plain_name(name: str) -> str:
    """What is left of a name without its maker, edition, size and separators: `NVIDIA A100-80GB` is `a100`."""
    return re.sub(r"nvidia|tesla|server|edition|\b\d+ ?gb\b|[^a-z0-9]", "", name.lower())
