"""What processes tell each other. With one process, each function gives back what it got."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch import distributed as dist

Row = TypeVar("Row", bound=tuple[Any, ...])


def processes() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gathered(rows: Tensor) -> Tensor:
    """Every rank's rows, in order. Once DDP has averaged the gradients, a loss on them has that of one large batch."""
    return rows if processes() == 1 else _Gathered.apply(rows)


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(processes())]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        """Each rank has computed the same loss, so the sum of their gradients needs no exchange."""
        return processes() * gradients[0].chunk(processes())[dist.get_rank()]


def share_of(samples: int, rank: int, world_size: int) -> slice:
    """A rank's rows. One that would have none gets the first again, which `joined` leaves out."""
    size = -(-samples // world_size)
    return slice(rank * size, (rank + 1) * size) if rank * size < samples else slice(0, 1)


def joined(batches: Sequence[Row], samples: int) -> Row:
    """Each field of every rank's batches as one tensor on the CPU, in the order of the samples."""

    def join(parts: Sequence[Row]) -> Any:
        fields, kind = zip(*parts, strict=True), cast(Any, type(batches[0]))
        return kind(*(None if own[0] is None else torch.cat(own)[:samples].cpu() for own in fields))

    own = join(batches)
    if processes() == 1:
        return own
    everyone: list[Any] = [None] * processes()
    dist.all_gather_object(everyone, own)
    return join(everyone)
