"""The label space that a data module hands to a method."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class ClassGraph:
    """A hierarchy over the classes. Its nodes are the seen classes, the novel ones, those with head rows, the rest.

    Attributes:
        nodes: A wnid or a name for each.
        edges: Rows of (child, parent).
        vectors: A unit word vector for each node.
        senses: Where WordNet was asked, a row for each class: name, wnid, words, meaning and the other meanings.
    """

    nodes: tuple[str, ...]
    edges: Tensor
    vectors: Tensor
    senses: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class HeadRows:
    """Rows of the backbone's own ImageNet head, as weights and then the bias, and the class or node that each is for.

    None of them is a novel class's, or a descendant's of one.
    """

    nodes: Tensor
    rows: Tensor


@dataclass(frozen=True, eq=False)
class SourceGroups:
    """The source's domains and concepts. `links` has a row for each seen class, which marks its concepts."""

    domains: tuple[str, ...]
    concepts: tuple[str, ...]
    links: Tensor


@dataclass(frozen=True, eq=False)
class LabelSpace:
    """The classes that a method may know about. Nothing in it comes from the target's labels.

    Attributes:
        seen: The classes that the source has labels for.
        novel: The novel classes' names, when the user or the benchmark gives them.
        num_novel: The number of novel classes, or None when the method has to estimate it.
        attribute_names: One name for each column of the two tables below.
        seen_attributes: A row in [0, 1] for each seen class, for methods that need attributes.
        novel_attributes: The same for each name in `novel`. It serves to name samples; only a starred
            method trains on it.
        graph: For methods that need one.
        head: For methods that ask for it, when the backbone has one.
        groups: For methods that score events.
    """

    seen: tuple[str, ...]
    novel: tuple[str, ...] = ()
    num_novel: int | None = None
    attribute_names: tuple[str, ...] = ()
    seen_attributes: Tensor | None = None
    novel_attributes: Tensor | None = None
    graph: ClassGraph | None = None
    head: HeadRows | None = None
    groups: SourceGroups | None = None

    @property
    def all_attributes(self) -> Tensor:
        """The seen classes' rows, then the novel ones'."""
        return torch.cat([rows for rows in (self.seen_attributes, self.novel_attributes) if rows is not None])
