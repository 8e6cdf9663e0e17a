"""Short texts to unit vectors, through the cache."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from opendomain.features.cache import FeatureCache, Rows
from opendomain.features.weights import WEIGHT_FILES, model_file, transformers_model, weights_digest

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")


def embed_texts(texts: Sequence[str], encoder: str, cache_dir: Path) -> Tensor:
    """The mean of a sentence encoder's token vectors, for each text. `encoder` is a hub name or a local folder."""
    files = [model_file(encoder, WEIGHT_FILES), *(model_file(encoder, [name]) for name in _SETTINGS_FILES)]

    def encode(missing: list[str]) -> Generator[Rows, None, None]:
        with torch.random.fork_rng(devices=[]):
            tokenizer = transformers_model(files[0].parent, "AutoTokenizer")
            network = transformers_model(files[0].parent, "AutoModel").eval()
        for text in missing:  # one at a time: no padding, so no text's vector depends on the others
            with torch.no_grad():
                tokens = network(**tokenizer(text, return_tensors="pt", truncation=True)).last_hidden_state[0]
            yield {text: normalize(tokens.float().mean(0), dim=0).numpy()}

    rows = FeatureCache(cache_dir, ["text", weights_digest(files, cache_dir)]).fetch(texts, encode)
    return torch.from_numpy(np.stack([rows[text] for text in texts]))
