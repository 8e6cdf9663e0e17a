"""Losses against labels and attributes, true or pseudo. All are computed in float32."""

from torch import Tensor
from torch.nn.functional import mse_loss

_EPSILON = 1e-6


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean along the last axis where `mask` holds, and 0 where it holds nowhere."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def soft_cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    """For each sample, against probabilities. `logits` may have leading axes that `wanted` lacks."""
    return -(logits.float().log_softmax(-1) * wanted).sum(-1)


def joint_classification(logits: Tensor, wanted: Tensor, novel: Tensor) -> Tensor:
    """SR-OSDA's cross-entropy on the target, for logits shaped (kinds of joint representation, samples, outputs).

    It is a sum of means: one over the seen samples for each kind, and one over the novel samples for the first kind,
    the one with predicted attributes.
    """
    each = soft_cross_entropy(logits, wanted)
    return masked_mean(each, ~novel).sum() + masked_mean(each[0], novel)


def attribute_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """Binary cross-entropy for each sample, averaged over attributes. Unlike `BCELoss` it runs under autocast."""
    predicted = predicted.float()
    return -(wanted * (predicted + _EPSILON).log() + (1 - wanted) * (1 - predicted + _EPSILON).log()).mean(-1)


def row_distance(rows: Tensor, others: Tensor) -> Tensor:
    """Half the mean squared distance between two sets of classifier rows; 0 for none."""
    return mse_loss(rows.float(), others, reduction="sum") / (2 * max(len(rows), 1))


def boundary_loss(logits: Tensor, boundary: float) -> Tensor:
    """OSBP's binary cross-entropy between the probability of the last output, `unknown`, and `boundary`."""
    log_probabilities = logits.float().log_softmax(1)
    return -(boundary * log_probabilities[:, -1] + (1 - boundary) * log_probabilities[:, :-1].logsumexp(1)).mean()
