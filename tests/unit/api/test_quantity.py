import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscheduler.api.cpulist import format_cpulist, parse_cpulist
from kscheduler.api.quantity import LARGEST, amount, is_extended, render


@pytest.mark.parametrize(
    ("resource", "quantity", "expected"),
    [
        ("cpu", "500m", 500),
        ("cpu", 0.5, 500),
        ("cpu", ".1", 100),
        ("cpu", 2, 2000),
        ("cpu", "100u", 1),
        ("memory", "1e3", 1000),
        ("memory", "1E3", 1000),
        ("memory", 1e3, 1000),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "100G", 10**11),
        ("memory", "1k", 1000),
        ("memory", "1500m", 2),
        ("memory", "8Ei", LARGEST),
    ],
)
def test_amounts_are_rounded_up(resource, quantity, expected):
    assert amount(resource, quantity) == expected


@pytest.mark.parametrize("text", ["", "lots", "1GB", "1 Gi", "1K", "1e", "1e9999", "1.2.3", True])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        amount("memory", text)


@given(st.sampled_from(["cpu", "memory", "hugepages-2Mi", "a.io/gpu"]), st.integers(0, 1 << 50))
def test_rendering_is_exact(resource, value):
    assert amount(resource, render(resource, value)) == value


def test_rendering_uses_the_resources_own_units():
    assert render("memory", 3 << 30) == "3Gi"
    assert render("cpu", 1500) == "1500m"
    assert render("a.io/gpu", 1024) == "1024"


def test_only_vendors_resources_are_extended():
    names = ["cpu", "hugepages-1Gi", "kubernetes.io/batch-cpu", "nvidia.com/gpu"]
    assert [name for name in names if is_extended(name)] == ["nvidia.com/gpu"]


@given(st.frozensets(st.integers(0, 600)))
def test_cpu_lists_round_trip(cpus):
    assert parse_cpulist(format_cpulist(cpus)) == cpus


def test_two_neighbours_are_a_run():
    assert format_cpulist([9, 0, 1, 4, 6, 7, 8]) == "0-1,4,6-9"


@pytest.mark.parametrize(
    ("text", "why"), [("0-999999999", "above"), ("3-1", "backwards"), ("1,,2", "not a CPU")]
)
def test_bad_cpu_lists_name_the_fault(text, why):
    with pytest.raises(ValueError, match=why):
        parse_cpulist(text)
