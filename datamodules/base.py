"""The data module that every data set builds on: files → samples and a label space → features → batches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule

from opendomain.contracts import FeatureSpec, Learner, Needs, TrainingSet
from opendomain.datamodules.attributes import with_embedded_names, with_table
from opendomain.datamodules.checks import check_classes
from opendomain.datamodules.domain import Domain
from opendomain.datamodules.loaders import PairedLoader, TargetLoader
from opendomain.datamodules.loading import FeatureSettings, LoadedData, load_for_prediction, load_for_training
from opendomain.datamodules.readers.attribute_tables import AttributeTable
from opendomain.features.cache import default_cache_dir
from opendomain.features.text import DEFAULT_TEXT_ENCODER
from opendomain.labels import LabelSpace
from opendomain.messages import InputError

_EVALUATION_BATCH = 1024


class DomainData(LightningDataModule):
    """Labelled source domains and one target domain. A subclass says where the samples are.

    Args:
        backbone: A timm or SigLIP model name, or a local weights folder. By default resnet50.tv_in1k, or the
            checkpoint's backbone when there is one.
        image_size: The side of the backbone's input in pixels, in place of its own.
        full_precision: Extract features in float32 even where bfloat16 is faster.
        text_encoder: The sentence encoder for class names when there is no attribute table: a hub name or a folder.
        cache_dir: Where features are kept. By default `opendomain` in the user's cache folder.
        batch_size: Samples a batch from each domain, in place of the method's own number.
    """

    #: Whether the pictures are generated. Every figure from such data is marked.
    synthetic = False

    def __init__(
        self,
        backbone: str | Path | None = None,
        image_size: int | None = None,
        full_precision: bool = False,
        text_encoder: str | Path = DEFAULT_TEXT_ENCODER,
        cache_dir: str | Path | None = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        for option, value in (("batch_size", batch_size), ("image_size", image_size)):
            if value is not None and value < 1:
                raise InputError(f"{option} must be 1 or more, not {value}.")
        self.cache_dir = Path(cache_dir).expanduser() if cache_dir else default_cache_dir()
        self.feature_settings = FeatureSettings(
            self.cache_dir, str(backbone) if backbone else None, image_size, full_precision
        )
        self.text_encoder = str(text_encoder)
        self.batch_size = batch_size
        self._loaded: LoadedData | None = None
        self._loaded_for: object = None

    def read_sources(self) -> tuple[list[Domain], LabelSpace]:
        """The source domains, and the classes without their attributes."""
        raise NotImplementedError

    def read_target(self, seen: Sequence[str]) -> Domain:
        raise NotImplementedError

    def read_attributes(self) -> AttributeTable | None:
        return None

    def check_options(self, needs: Needs, trained: LabelSpace | None) -> None:
        """Refuse, or point out, options that this method or this checkpoint has no use for."""

    def describe(self) -> dict[str, Any]:
        """Facts about the task that are safe to show and upload: no paths and no file names."""
        return {"name": type(self).__name__, "synthetic": self.synthetic, "batch_size": self.batch_size}

    def load(self, needs: Needs) -> LoadedData:
        """Everything that training needs. All that can be checked without features is checked before extraction."""
        if self._loaded is None or self._loaded_for != needs:
            self.check_options(needs, None)
            sources, space = self.read_sources()
            target = self.read_target(space.seen)
            check_classes(sources, space)
            if needs.attributes:
                table = self.read_attributes()
                space = (
                    with_table(space, table) if table else with_embedded_names(space, self.text_encoder, self.cache_dir)
                )
            self._loaded, self._loaded_for = load_for_training(sources, target, space, self.feature_settings), needs
        return self._loaded

    def load_target(self, needs: Needs, space: LabelSpace, spec: FeatureSpec) -> LoadedData:
        """The target alone, with features made the way that a trained model's were."""
        if self._loaded is None or self._loaded.label_space is not space:
            self.check_options(needs, space)
            self._loaded = load_for_prediction(self.read_target(space.seen), space, spec, self.feature_settings)
            self._loaded_for = None
        return self._loaded

    def serve(self, method: Learner, training: bool, device: torch.device | None = None) -> LoadedData:
        """What this method needs, to train or to answer. Features are extracted on `device`, or on the trainer's."""
        device = device or (self.trainer.strategy.root_device if self.trainer else None)
        self.feature_settings = replace(self.feature_settings, device=device)
        if training:
            return self.load(method.needs)
        if method.label_space is None or method.feature_spec is None:
            raise InputError("The model has not been trained. Fit it first, or give `ckpt_path`.")
        return self.load_target(method.needs, method.label_space, method.feature_spec)

    def train_dataloader(self) -> PairedLoader:
        data, needs = self._served()
        trainer = self.trainer
        assert trainer is not None and data.training_set is not None
        resident = TrainingSet(*(tensor.to(trainer.strategy.root_device) for tensor in data.training_set))
        return PairedLoader(
            resident,
            self.batch_size or needs.batch_size,
            torch.initial_seed(),
            lambda: trainer.current_epoch,
            trainer.global_rank,
            trainer.world_size,
        )

    def val_dataloader(self) -> TargetLoader:
        data, _ = self._served()
        assert self.trainer is not None
        device = self.trainer.strategy.root_device
        return TargetLoader(data.target.to(device), data.target_labels.to(device), self.batch_size or _EVALUATION_BATCH)

    def test_dataloader(self) -> TargetLoader:
        return self.val_dataloader()

    def predict_dataloader(self) -> TargetLoader:
        return self.val_dataloader()

    def _served(self) -> tuple[LoadedData, Needs]:
        """Loading waits until a loader is asked for: only then has Lightning restored a checkpoint's feature spec."""
        if self.trainer is None:
            raise InputError("Loaders need a Trainer. Without one, call `load(needs)` for the tensors.")
        method = self.trainer.lightning_module
        if not isinstance(method, Learner):
            return self.load(Needs()), Needs()
        return self.serve(method, training=self.trainer.state.fn == "fit"), method.needs
