"""Hypothesis strategies for JSON that has about the shape of a Struct, and hostile leaves."""

from functools import cache

from hypothesis import strategies as st
from msgspec import inspect

AWKWARD = ["", " ", "0", "1", "-1", "0-3", "3-0", "0-999999999", "1,,2", "500m", "4Gi", "1e999"]
AWKWARD += ["NaN", "true", "cpu", "memory", "*", "a\nb", "\x1b[31m", "٣", "9" * 5000]

texts = st.sampled_from(AWKWARD) | st.text(max_size=8)
integers = st.integers(-1, 8) | st.sampled_from([100, 101, 2**31, 2**63, -(2**63), 10**400])
any_json = st.recursive(
    st.none() | st.booleans() | integers | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@cache
def shaped_like(form):
    return _like(inspect.type_info(form))


def _like(shape):
    """One value in twenty is of any type at all."""
    right = st.deferred(lambda: _well_typed(shape))
    return st.integers(0, 19).flatmap(lambda draw: any_json if draw == 13 else right)


def _well_typed(shape):
    match shape:
        case inspect.Metadata():
            return _well_typed(shape.type)
        case inspect.UnionType():
            return st.one_of([_well_typed(each) for each in shape.types])
        case inspect.StructType():
            return st.fixed_dictionaries(
                {each.encode_name: _like(each.type) for each in shape.fields if each.required},
                optional={f.encode_name: _like(f.type) for f in shape.fields if not f.required},
            )
        case inspect.CollectionType():
            return st.lists(_like(shape.item_type), max_size=3)
        case inspect.DictType():
            return st.dictionaries(texts, _like(shape.value_type), max_size=3)
        case inspect.LiteralType():
            return st.sampled_from(shape.values)
        case inspect.EnumType():
            return st.sampled_from([member.value for member in shape.cls])
    leaves = {
        inspect.StrType: texts,
        inspect.IntType: integers,
        inspect.FloatType: st.floats(),
        inspect.BoolType: st.booleans(),
        inspect.NoneType: st.none(),
    }
    return leaves.get(type(shape), any_json)
