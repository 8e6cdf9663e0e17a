"""What a checkpoint holds beside the weights, as plain values that load with `weights_only=True`."""

import zlib
from dataclasses import asdict, dataclass
from typing import Any

from opendomain.contracts import FeatureSpec, TrainingSet
from opendomain.labels import LabelSpace
from opendomain.messages import InputError

FORMAT = 1
_KEY = "opendomain"


@dataclass(frozen=True)
class Record:
    """`training_data` identifies the training set; `oracle` says that target labels may have picked this epoch."""

    class_path: str
    label_space: LabelSpace
    feature_spec: FeatureSpec
    training_data: str
    oracle: bool

    def write(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_KEY] = {"format": FORMAT, **asdict(self)}

    @classmethod
    def read(cls, checkpoint: object) -> "Record":
        if not isinstance(checkpoint, dict) or _KEY not in checkpoint:
            raise InputError("This is not a checkpoint of an opendomain method.")
        fields = dict(checkpoint[_KEY])
        if (version := fields.pop("format")) > FORMAT:
            raise InputError(
                f"This checkpoint has format {version}, and this release reads up to {FORMAT}. Upgrade opendomain."
            )
        fields["label_space"] = LabelSpace(**fields["label_space"])
        fields["feature_spec"] = FeatureSpec(**fields["feature_spec"])
        return cls(**fields)


def fingerprint(data: TrainingSet, space: LabelSpace) -> str:
    """Changes with anything that training depends on."""
    tensors = [*data, *([] if space.seen_attributes is None else [space.seen_attributes])]
    checksums = [zlib.crc32(tensor.contiguous().numpy().data) for tensor in tensors]
    return "-".join(
        f"{checksum:08x}" for checksum in [*checksums, zlib.crc32(repr((space.seen, space.num_novel)).encode())]
    )
