import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.features.orders import rules
from corral.sandbox.snapshots import Entry, Snapshot

LEAVES = st.sampled_from([Entry("file", 0o644, 1), Entry("file", 0o644, 2), Entry("link", target="elsewhere")])
TREES = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(LEAVES, lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6),
)


def snapshot(tree):
    def walk(parent, children):
        for name, child in children.items():
            yield f"{parent}/{name}", Entry("directory", 0o755) if isinstance(child, dict) else child
            yield from walk(f"{parent}/{name}", child) if isinstance(child, dict) else ()

    return Snapshot(None, dict(walk("/workspace", tree)), {})


@given(TREES, TREES, st.lists(st.sampled_from(["a", "a/**", "b/c", "**/b", "c*", "*/a/*"]), max_size=3))
def test_restoring_leaves_a_whole_tree_with_every_protected_file_as_it_was(before, after, protect):
    baseline, present = snapshot(before), snapshot(after)
    restored = rules.taking(rules.tampered(protect, baseline, present), baseline, present)
    assert rules.tampered(protect, baseline, restored) == []
    parents = {path.rpartition("/")[0] for path in restored.entries} - {"/workspace"}
    assert all(restored.entries[parent].kind == "directory" for parent in parents)


@pytest.mark.parametrize(
    ("patterns", "inside", "outside"),
    [
        (["package.json"], "package.json", "lib/package.json"),
        (["*_test.go"], "pkg/tax_test.go", "pkg/tax.go"),
        (["tests/"], "tests/unit/a.py", "src/tests/a.py"),
        (["src/**", "!src/api.py"], "src/tax.py", "src/api.py"),
        (["#notes#"], "#notes#", "notes"),
        (["."], "any/file", "../tmp/file"),
    ],
)
def test_patterns(patterns, inside, outside):
    matches = rules.matcher(patterns)
    assert matches(f"/workspace/{inside}")
    assert not matches(outside.removeprefix("..") if outside.startswith("..") else f"/workspace/{outside}")
