"""Whatever the input, a parser gives a sound value or a ValueError."""

import json
import math
import pkgutil
from fractions import Fraction
from importlib import import_module

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kscheduler.api
from kscheduler.api import quantity
from kscheduler.api.annotations import Annotation, AnnotationError
from kscheduler.api.cpulist import MAX_CPU_ID, format_cpulist, parse_cpulist
from kscheduler.api.selectors import LabelSelector, NodeSelector, Requirement, matches
from tests.shapes import shaped_like, texts

ANNOTATIONS = {
    value.key: value
    for module in pkgutil.iter_modules(kscheduler.api.__path__, "kscheduler.api.")
    for value in vars(import_module(module.name)).values()
    if isinstance(value, Annotation)
}
FACTORS = {"n": Fraction(1, 10**9), "m": Fraction(1, 1000), "": 1, "k": 1000, "e3": 1000}
FACTORS |= {"E-2": Fraction(1, 100), "G": 10**9, "E": 10**18, "Ki": 1024, "Gi": 2**30}
labels = st.dictionaries(texts, texts, max_size=3)


@given(texts | st.text("0123456789.+-eEiKMGmn ") | st.floats() | st.integers())
def test_anything_is_a_bounded_quantity_or_is_refused(value):
    try:
        assert abs(quantity.amount("cpu", value)) <= quantity.LARGEST
    except ValueError as error:
        assert "is not a quantity" in str(error)


@given(st.decimals(0, 10**6, places=4), st.sampled_from(sorted(FACTORS)))
def test_quantities_are_exact_and_rounded_up(number, suffix):
    expected = math.ceil(Fraction(number) * FACTORS[suffix] * 1000)
    assert quantity.amount("cpu", f"{number}{suffix}") == min(expected, quantity.LARGEST)


@given(
    st.sampled_from(["cpu", "memory", "hugepages-2Mi", "example.com/gpu"]),
    st.integers(0, 2**16),
    st.integers(0, 40),
)
def test_a_rendered_amount_reads_back(resource, value, shift):
    assert quantity.amount(resource, quantity.render(resource, value << shift)) == value << shift


@given(texts | st.text("0123456789,- \n"))
def test_anything_is_a_cpu_list_or_is_refused(text):
    try:
        assert all(0 <= cpu <= MAX_CPU_ID for cpu in parse_cpulist(text))
    except ValueError as error:
        assert "CPU" in str(error)


@given(st.frozensets(st.integers(0, 20) | st.integers(0, MAX_CPU_ID)))
def test_a_formatted_cpu_list_reads_back(cpus):
    assert parse_cpulist(format_cpulist(cpus)) == cpus


@pytest.mark.parametrize("text", ["0-999999999", "8192", "0-" + "9" * 5000])
def test_an_endless_cpu_list_is_refused(text):
    with pytest.raises(ValueError, match=r"above the highest possible id|is not a CPU"):
        parse_cpulist(text)


@given(st.none() | texts, st.lists(texts, max_size=2))
def test_opposite_operators_disagree(value, values):
    def accepts(operator):
        return Requirement("key", operator, tuple(values)).accepts(value)

    assert accepts("In") != accepts("NotIn")
    assert accepts("Exists") != accepts("DoesNotExist")
    assert not (accepts("Gt") and accepts("Lt"))
    assert not accepts("Unheard")


@given(shaped_like(LabelSelector), shaped_like(NodeSelector), labels)
def test_any_selector_that_decodes_gives_an_answer(of_labels, of_nodes, labels):
    try:
        answers = {
            matches(msgspec.convert(of_labels, LabelSelector).selector, labels),
            msgspec.convert(of_nodes, NodeSelector).matches("node", labels),
        }
    except msgspec.ValidationError:
        return
    assert answers <= {True, False}


@pytest.mark.parametrize("key", ANNOTATIONS)
@given(data=st.data())
def test_any_annotation_is_read_or_refused_by_its_key(key, data):
    annotation = ANNOTATIONS[key]
    text = data.draw(shaped_like(annotation.form).map(json.dumps) | texts)
    try:
        value = annotation.parse(text)
    except AnnotationError as error:
        assert key in str(error)
    else:
        assert annotation.read(annotation.write(value)) == value


@pytest.mark.parametrize("key", ANNOTATIONS)
def test_a_deeply_nested_annotation_is_refused(key):
    with pytest.raises(AnnotationError):
        ANNOTATIONS[key].parse('{"a":' + "[" * 200_000)
