from dataclasses import dataclass, field
from typing import Annotated

import pytest

from mnist_sweep.spec.codec import StoredAs, decode, encode
from mnist_sweep.spec.identity import encode_identity


@dataclass(frozen=True)
class OldItem:
    ink: float


@dataclass(frozen=True)
class NewItem:
    """`OldItem`, with its field renamed and another added."""

    density: Annotated[float, StoredAs("ink")]
    dampening: float = 0.0


@dataclass
class Container:
    by_name: dict[str, NewItem] = field(default_factory=dict)
    items: list[NewItem] = field(default_factory=list)
    best: NewItem | None = None


def test_a_renamed_or_added_field_reads_what_was_stored_before():
    assert decode(NewItem, encode(OldItem(0.2))) == NewItem(0.2, 0.0)


def test_a_renamed_or_added_field_changes_the_identity_only_away_from_its_default():
    assert encode_identity(NewItem(0.2)) == encode_identity(OldItem(0.2)) == {"ink": 0.2}
    assert encode_identity(NewItem(0.2, 0.5)) == {"ink": 0.2, "dampening": 0.5}


def test_a_default_is_left_out_of_the_identity_at_any_depth():
    container = Container({"a": NewItem(1)}, [NewItem(2)])
    assert encode_identity(container) == {"by_name": {"a": {"ink": 1}}, "items": [{"ink": 2}]}


def test_nested_dataclasses_round_trip():
    container = Container({"a": NewItem(1)}, [NewItem(2)], NewItem(3))
    assert encode(container)["items"] == [{"ink": 2, "dampening": 0}]
    assert decode(Container, encode(container)) == container


@pytest.mark.parametrize("values", [{"density": 1}, {}, [1]])
def test_unknown_keys_missing_keys_and_other_shapes_are_rejected(values):
    with pytest.raises((KeyError, TypeError)):
        decode(NewItem, values)
