"""How PyTorch shares work among processes. Nothing here imports it."""

import os
import sys
from typing import NamedTuple


class Share(NamedTuple):
    """One of several processes."""

    number: int
    among: int


def distributed() -> Share | None:
    """This process's rank, once `torch.distributed` has been initialised."""
    module = sys.modules.get("torch.distributed")
    if module and module.is_available() and module.is_initialized():
        return Share(module.get_rank(), module.get_world_size())
    return None


def worker() -> Share | None:
    """Which of a DataLoader's workers this process is."""
    module = sys.modules.get("torch.utils.data")
    info = module and module.get_worker_info()
    return Share(info.id, info.num_workers) if info else None


def declare_iterable(kind: type) -> None:
    """Lets a DataLoader take instances of a class, which it would otherwise try to index."""
    if module := sys.modules.get("torch.utils.data"):
        module.IterableDataset.register(kind)


def local_processes() -> int:
    """How many ranks and workers share the cores that this process may run on."""
    workers = worker()
    return _local_ranks() * (workers.among if workers else 1)


def _local_ranks() -> int:
    if (launched := os.environ.get("LOCAL_WORLD_SIZE", "")).isdecimal():
        return int(launched)
    rank = distributed()
    # Slurm and MPI give each rank cores of its own.
    if rank is None or os.environ.keys() & {"SLURM_STEP_ID", "OMPI_COMM_WORLD_RANK"}:
        return 1
    # Other launchers do not say, and start a rank for each GPU.
    return min(rank.among, sys.modules["torch"].cuda.device_count() or rank.among)


def cores() -> int:
    """How many this process may run on."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
