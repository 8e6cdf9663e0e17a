"""Files as users have them, read into domains, name lists and attribute tables."""

from pathlib import Path

from opendomain.datamodules.domain import Domain
from opendomain.datamodules.readers.feature_files import is_feature_file, read_features
from opendomain.datamodules.readers.lists import read_list
from opendomain.datamodules.readers.trees import is_picture, read_tree
from opendomain.messages import InputError


def read_domain(path: Path) -> Domain:
    """Read a folder of pictures, one picture, a list file or a feature file."""
    if path.is_dir():
        return read_tree(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Expected a folder of pictures, a list file or a feature file.")
    if is_picture(path.name):
        return Domain(path, [path.name], [None], files=[path])
    return read_features(path) if is_feature_file(path) else read_list(path)
