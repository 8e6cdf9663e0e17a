"""What must hold of the classes before any feature is extracted."""

from collections.abc import Sequence

from opendomain.datamodules.domain import Domain
from opendomain.labels import LabelSpace, class_key
from opendomain.messages import InputError, listing, suggestion


def check_classes(sources: Sequence[Domain], space: LabelSpace) -> None:
    where = listing(source.origin for source in sources)
    present = [name for source in sources for name in source.classes]
    filled = set(map(class_key, present))
    empty = {class_key(name): source.origin / name for source in sources for name in source.empty_classes}
    for name in space.seen:
        if (key := class_key(name)) not in filled:
            if key in empty:
                raise InputError(f"The class folder {empty[key]} holds no picture.")
            raise InputError(f"{where} has no sample of the seen class {name}.{suggestion(name, present)}")
    if len(space.seen) < 2:
        raise InputError(f"{where} gives {len(space.seen)} class(es), and at least two are needed.")
    seen = set(map(class_key, space.seen))
    if both := [name for name in space.novel if class_key(name) in seen]:
        raise InputError(
            f"{listing(both)} would be both seen and novel. Leave them out of the source with `seen`, "
            "or out of `novel_names`."
        )
