"""Teaches a small network to tell two spirals apart, on every process of a TrainJob.

Start it with `torchrun train.py`, which reads the variables that Kubeflow Trainer sets. Without a GPU it uses the CPU.
"""

import argparse
import math
import os
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def spirals(count: int) -> TensorDataset:
    labels = torch.arange(count) % 2
    radius = 0.2 + torch.rand(count)
    angle = 2 * math.pi * radius + math.pi * labels
    return TensorDataset(torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels)


def train(epochs: int, checkpoint: Path | None, device: torch.device) -> None:
    rank, world = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(0)  # every rank makes the same data, and the sampler deals it out
    data = spirals(4096)
    sampler = DistributedSampler(data)
    network = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epochs"]
    model = DistributedDataParallel(network)

    for epoch in range(done, epochs):
        sampler.set_epoch(epoch)
        for points, labels in DataLoader(data, batch_size=32, sampler=sampler):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points.to(device)), labels.to(device)).backward()
            optimizer.step()
        if checkpoint and rank == 0:
            # A job can be preempted at any moment, so the file is never half written.
            unfinished = checkpoint.with_suffix(".new")
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}
            torch.save(state, unfinished)
            unfinished.replace(checkpoint)

    points, labels = (tensor.to(device) for tensor in spirals(1024).tensors)
    with torch.no_grad():
        accuracy = (network(points).argmax(dim=1) == labels).float().mean()
        weights = sum(parameter.sum() for parameter in network.parameters())
    print(f"rank {rank} of {world}: epochs {done} to {epochs}, accuracy {accuracy:.3f}, sum of weights {weights:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", type=Path, help="a file on storage that all nodes share, to resume from")
    arguments = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if has_gpu else torch.device("cpu")
    if has_gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if has_gpu else "gloo")
    try:
        train(arguments.epochs, arguments.checkpoint, device)
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
