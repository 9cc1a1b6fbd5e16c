import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosslens import Collection, InputError
from support import ids

METADATA = {
    "a": {"year": 2019, "name": "Été.jpg", "tags": ["cat", "sofa"], "on": "2024-05-01T23:30:00"},
    "b": {"year": 2020.5, "name": "50%_it's.jpg", "tags": ["cattle"], "on": "2024-05-01"},
    "c": {"year": 2022, "name": "beach.png", "tags": [], "on": "2024-05-01T23:30:00-02:00"},
    "d": {"ok": True, "camera": {"make": "x"}},
    "e": {"ok": False, "on": "2024-05-01 Beach"},
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, tiny, tiny_folder):
    with Collection(
        tmp_path_factory.mktemp("filters"), model=tiny_folder, create=True
    ) as collection:
        collection.write(
            put=[{"id": id, "text": id, "metadata": each} for id, each in METADATA.items()]
        )
        yield collection


def passing(collection, wanted):
    found = sorted(ids(collection.search(text="x", target="text", filter=wanted)))
    assert found == [item.id for item in collection.items(wanted)]
    return "".join(found)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"tags": "cat"}, "a"),
        ({"tags": {"contains": "cat"}}, "a"),
        ({"tags": {"not": {"contains": "cat"}}, "year": {"exists": True}}, "bc"),
        ({"name": {"contains": "éTÉ"}}, "a"),
        ({"name": {"contains": ".JPG"}}, "ab"),
        ({"name": {"contains": "%_it'"}}, "b"),
        ({"name": {"prefix": "be"}}, "c"),
        ({"name": {"prefix": "%"}}, ""),
        ({"name": "x' OR 1 --"}, ""),
        ({"on": "2024-05-01"}, "ab"),
        ({"on": {"in": ["2024-05-02"]}}, "c"),
        ({"on": {"lte": "2024-05-01"}}, "abe"),
        ({"on": {"gt": "2024-05-01"}}, "c"),
        ({"on": {"gte": "2024-05-01T00:00:00Z", "lt": "2024-05-01 12:00"}}, "be"),
        ({"ok": True}, "d"),
        ({"ok": {"exists": False}}, "abc"),
        ({"camera.make": ["x", "y"]}, "d"),
        ({"year": {"in": []}}, ""),
    ],
)
def test_operators(labelled, wanted, expected):
    assert passing(labelled, wanted) == expected


years = st.sampled_from([2018, 2019, 2020, 2020.5, 2022])
conditions = st.recursive(
    st.dictionaries(st.sampled_from(["eq", "ne", "gt", "gte", "lt", "lte"]), years, min_size=1)
    | st.dictionaries(st.sampled_from(["in", "nin"]), st.lists(years), min_size=1),
    lambda inner: st.builds(lambda a, b: a | {"not": b}, inner, inner),
    max_leaves=4,
)


def holds(year, condition):
    def one(name, operand):
        if name in ("not", "ne", "nin"):
            return not holds(
                year, operand if name == "not" else {{"ne": "eq", "nin": "in"}[name]: operand}
            )
        if year is None or name == "in":
            return name == "in" and year in operand
        return getattr(operator, name.replace("te", "e"))(year, operand)

    return all(one(*each) for each in condition.items())


@settings(max_examples=200)
@given(conditions)
def test_filters_equal_a_plain_loop(labelled, condition):
    expected = "".join(id for id, each in METADATA.items() if holds(each.get("year"), condition))
    assert passing(labelled, {"year": condition}) == expected


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        ({"yaer": 1}, "'yaer'; the fields are: camera.make, name, ok, on, tags, year"),
        ({"year": {"above": 1}}, "no filter operator"),
        ({"year": "2020"}, "is number"),
        ({"year": {"in": 3}}, "take a list"),
        ({"year": None}, "needs a text"),
        ({"year": {}}, "no operator"),
        ({"year": list(range(10_001))}, "at most 10,000 values"),
    ],
)
def test_a_bad_filter_names_its_fault(labelled, wanted, reason):
    with pytest.raises(InputError, match=reason):
        labelled.search(text="x", filter=wanted)
