"""Euclidean distances by matrix product, in few passes over the data."""

from typing import Any

import torch
from torch import Tensor

from opendomain.hardware import square_root_


def distances(rows: Tensor, columns: Tensor) -> Tensor:
    """From each row to each column, in float32. Gradients reach `rows` only; `columns` are taken as fixed."""
    return _Distances.apply(rows, columns.detach().to(rows.dtype))


@torch.no_grad()
def distances_within(rows: Tensor) -> Tensor:
    """Between each pair of rows, in float32 and without gradients."""
    rows = rows - rows.mean(0)
    products = rows @ rows.T
    lengths = products.diagonal().float()
    return _from_products(products, lengths, lengths)


def _from_products(products: Tensor, row_lengths: Tensor, column_lengths: Tensor) -> Tensor:
    """From the products of centred rows, and squared lengths. Uncentred, half precision would cancel to noise."""
    return square_root_((row_lengths[:, None] + column_lengths).sub_(products, alpha=2).clamp_(min=0))


class _Distances(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, columns: Tensor) -> Tensor:
        centre = columns.mean(0)
        rows, columns = rows - centre, columns - centre
        lengths = [torch.linalg.vector_norm(side, dim=1).float().square() for side in (rows, columns)]
        result = _from_products(rows @ columns.T, *lengths)
        context.save_for_backward(rows, columns, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        rows, columns, result = context.saved_tensors
        pulls = torch.where(result > 0, gradients[0] / result, 0).to(rows.dtype)
        return (rows * pulls.sum(1, keepdim=True)).addmm_(pulls, columns, alpha=-1), None
