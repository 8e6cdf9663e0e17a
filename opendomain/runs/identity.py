"""What a run's data was, in a form in which a change can be shown."""

from collections import Counter
from pathlib import Path
from typing import Any

import torch

from opendomain.contracts import UNLABELLED
from opendomain.datamodules.loading import LoadedData
from opendomain.features.digests import digest_of, file_digest
from opendomain.methods.record import checksum
from opendomain.rows import StoredRows

_MOST_FOLDERS = 200


def identity_of(data: LoadedData, checkpoint: str | None) -> dict[str, Any]:
    """Plain values. Those that say most to the user come first."""
    space, target, names = data.label_space, data.target_domain, data.target_names
    folders = Counter(name.partition("/")[0] + "/" for name in names if "/" in name)
    identity: dict[str, Any] = {"target": {"samples": len(names)} | dict(folders.most_common(_MOST_FOLDERS))}
    identity["novel names"] = ", ".join(space.novel)
    hashes: dict[str, object] = {"the backbone": [data.feature_spec.weights, data.feature_spec.preprocessing]}
    hashes |= {"the target's names": list(names), "the target's labels": checksum(data.target_labels)}
    if data.training_set is not None:
        source, labels, adapted, groups = data.training_set
        sizes = torch.bincount(labels[labels != UNLABELLED], minlength=len(space.seen))
        identity["source"] = {f"{name}/": size for name, size in zip(space.seen, sizes.tolist(), strict=True)}
        hashes["the source's content"] = [checksum(part) for part in (source, labels, groups) if part is not None]
        hashes["the target's content"] = checksum(adapted)
    elif target.features is not None:
        hashes["the target's content"] = list(map(checksum, StoredRows.of(target.features).split()))
    tables: dict[str, list[torch.Tensor | None]] = {
        "the attributes": [space.seen_attributes, space.novel_attributes],
        "the class graph": [space.graph.edges, space.graph.vectors] if space.graph else [],
        "the concepts": [space.groups.links] if space.groups else [],
    }
    hashes |= {name: [checksum(part) for part in parts if part is not None] for name, parts in tables.items()}
    hashes["the vocabulary"] = data.namer and list(data.namer.words)
    hashes["the checkpoint"] = checkpoint and str(file_digest(Path(checkpoint)))
    return identity | {f"hash of {name}": digest_of(value)[:10] for name, value in hashes.items()}
