"""From domains to tensors: one feature space for all of them, and labels as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from opendomain.contracts import UNLABELLED, FeatureSpec, TrainingSet
from opendomain.datamodules.domain import Domain
from opendomain.datamodules.loaders import content_order
from opendomain.features.backbones import DEFAULT_BACKBONE, find_backbone
from opendomain.features.images import ImageEncoder
from opendomain.labels import LabelSpace, class_key, class_numbers
from opendomain.messages import InputError, listing, note

_NAMED_ON_SCREEN = 20


@dataclass(frozen=True)
class FeatureSettings:
    cache_dir: Path
    backbone: str | None = None
    image_size: int | None = None
    full_precision: bool = False
    device: torch.device | None = None

    def encoder(self) -> ImageEncoder:
        backbone = find_backbone(self.backbone or DEFAULT_BACKBONE, self.cache_dir, self.image_size)
        return ImageEncoder(backbone, self.cache_dir, self.device, self.full_precision)


@dataclass(eq=False)
class LoadedData:
    """A task as tensors.

    Attributes:
        target: The target's features, in the order of `target_names`.
        target_labels: Indices into `target_classes`, or `UNLABELLED`. They are for the metrics.
        target_classes: The seen classes, the named novel ones, then any other that the target's labels hold.
            Empty when the target has no labels.
        skipped: Each unreadable picture, with the cause.
        training_set: None when only the target was loaded.
    """

    label_space: LabelSpace
    feature_spec: FeatureSpec
    target: Tensor
    target_names: Sequence[str]
    target_labels: Tensor
    target_classes: tuple[str, ...]
    skipped: dict[Path, str]
    training_set: TrainingSet | None = None


def load_for_training(
    sources: list[Domain], target: Domain, space: LabelSpace, settings: FeatureSettings
) -> LoadedData:
    domains = [*(source.of_classes(space.seen) for source in sources), target]
    ready = [domain for domain in domains if domain.features is not None]
    if 0 < len(ready) < len(domains) and settings.backbone is None:
        raise InputError(
            f"{ready[0].origin} holds features, and another domain holds pictures. "
            "Give `backbone`, naming the model that made those features."
        )
    # With feature files alone, a backbone that is named is recorded, so that `predict` can take pictures.
    encoder = settings.encoder() if len(ready) < len(domains) or settings.backbone else None
    if ready and encoder:
        _check_widths(ready, encoder.width(), f"{encoder.backbone.name} gives")
    elif ready:
        _check_widths(ready, _matrix(ready[0]).shape[1], f"{ready[0].origin} has")
        if settings.image_size or settings.full_precision:
            note("image_size and full_precision are not used: every domain is a feature file.")
    (*sources, target), skipped = _with_features(domains, encoder)

    numbers = class_numbers(space.seen)
    labels = np.array([numbers[class_key(label or "")] for source in sources for label in source.labels], np.int64)
    if lost := [name for number, name in enumerate(space.seen) if number not in labels]:
        raise InputError(f"No picture of the class(es) {listing(lost)} can be read.")
    features = _matrix(sources[0]) if len(sources) == 1 else np.concatenate([_matrix(source) for source in sources])
    order = content_order(features, labels)
    training_set = features[order], labels[order], _matrix(target)[content_order(_matrix(target))]
    width = features.shape[1]
    data = _target_data(target, space, encoder.spec(width) if encoder else FeatureSpec(width), skipped)
    data.training_set = TrainingSet(*map(torch.from_numpy, training_set))
    return data


def load_for_prediction(target: Domain, space: LabelSpace, spec: FeatureSpec, settings: FeatureSettings) -> LoadedData:
    encoder = None if target.features is not None else _encoder_like(spec, settings)
    if target.features is not None:
        _check_widths([target], spec.width, "the model was trained on")
        if settings.backbone or settings.image_size or settings.full_precision:
            note("backbone, image_size and full_precision are not used: the target is a feature file.")
    (target,), skipped = _with_features([target], encoder)
    return _target_data(target, space, spec, skipped)


def _encoder_like(spec: FeatureSpec, settings: FeatureSettings) -> ImageEncoder:
    """The encoder that a checkpoint describes. Its weights may have moved, but not changed."""
    if spec.backbone is None:
        if settings.backbone is None:
            raise InputError("The model was trained on feature files. Give features, or the `backbone` that made them.")
        encoder = settings.encoder()
        if encoder.width() != spec.width:
            raise InputError(f"{settings.backbone} gives {encoder.width()} features; the model takes {spec.width}.")
        return encoder
    side, full_precision = spec.preprocessing["input_size"][-1], spec.preprocessing["full_precision"]
    if settings.image_size not in (None, side) or (settings.full_precision and not full_precision):
        raise InputError("The checkpoint fixes image_size and full_precision; leave them out.")
    backbone = find_backbone(settings.backbone or spec.backbone, settings.cache_dir, side)
    if backbone.weights != spec.weights:
        raise InputError(
            f"The model was trained on {spec.backbone}, and the weights of {backbone.name} differ from those."
        )
    preprocessing = {key: spec.preprocessing[key] for key in backbone.preprocessing if key != "decoder"}
    backbone = replace(backbone, preprocessing=backbone.preprocessing | preprocessing)
    return ImageEncoder(backbone, settings.cache_dir, settings.device, full_precision)


def _matrix(domain: Domain) -> np.ndarray:
    assert domain.features is not None
    return np.ascontiguousarray(domain.features, np.float32)


def _check_widths(domains: list[Domain], width: int, other: str) -> None:
    for domain in domains:
        if (found := _matrix(domain).shape[1]) != width:
            raise InputError(f"{domain.origin} has features of width {found}, but {other} width {width}.")


def _with_features(domains: list[Domain], encoder: ImageEncoder | None) -> tuple[list[Domain], dict[Path, str]]:
    for domain in domains:
        if not len(domain):
            raise InputError(f"{domain.origin} holds no sample to use.")
    files = [file for domain in domains for file in domain.files or ()]
    rows, skipped = encoder.encode(files) if encoder and files else ({}, {})
    for file, cause in list(skipped.items())[:_NAMED_ON_SCREEN]:
        note(f"Skipped {file}: {cause}")
    if len(skipped) > _NAMED_ON_SCREEN:
        note(f"Skipped {len(skipped) - _NAMED_ON_SCREEN} more unreadable pictures.")
    encoded = []
    for domain in domains:
        if domain.files is not None:
            readable = [row for row, file in enumerate(domain.files) if file in rows]
            if not readable:
                raise InputError(f"No picture of {domain.origin} can be read.")
            features = np.stack([rows[domain.files[row]] for row in readable])
            domain = replace(domain.select(readable), files=None, features=features)
        encoded.append(domain)
    return encoded, skipped


def _target_data(target: Domain, space: LabelSpace, spec: FeatureSpec, skipped: dict[Path, str]) -> LoadedData:
    known = class_numbers(space.seen + space.novel)
    others = tuple(name for name in target.classes if class_key(name) not in known)
    classes = space.seen + space.novel + others if target.classes else ()
    numbers = class_numbers(classes)
    labels = torch.tensor([UNLABELLED if label is None else numbers[class_key(label)] for label in target.labels])
    return LoadedData(space, spec, torch.from_numpy(_matrix(target)), target.names, labels, classes, skipped)
