from dataclasses import dataclass
from typing import ClassVar

import pytest

from graphdecant import InputError
from graphdecant._utils.registry import Registered
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser


class Filter(Registered):
    option = "filter"
    built_in = ()
    registry: ClassVar = {}


@dataclass(frozen=True)
class Sieve(Filter):
    name = "sieve"
    mesh: int = 3


def test_a_name_an_object_and_a_description_give_the_same_method():
    fine = Sieve(mesh=9)
    assert Filter.resolve("sieve") == Sieve()
    assert Filter.resolve(fine) is fine
    assert fine.describe() == {"name": "sieve", "settings": {"mesh": 9}}
    assert Filter.resolve(*fine.describe().values()) == fine


@pytest.mark.parametrize("choice", ["seive", 3, None, Sieve])
def test_an_unknown_method_lists_the_known_ones(choice):
    with pytest.raises(InputError, match=r"filter is .*; choose from sieve"):
        Filter.resolve(choice)


def test_an_unknown_setting_lists_the_known_ones():
    with pytest.raises(InputError, match=r"sieve has no setting 'size'.*mesh"):
        Filter.resolve("sieve", {"size": 1})


def test_families_do_not_share_names():
    Condenser.resolve("random")
    with pytest.raises(InputError, match="denoiser is 'random'"):
        Denoiser.resolve("random")
