from pathlib import Path

from corral.domain.binds import Bind
from corral.sandbox import layers

SYSTEM = [Bind(Path(path), path) for path in ("/usr", "/etc/ssl/certs", "/etc/passwd")]


def spread(root):
    return {part.target: part.layer for part in layers.spread(Bind(root, "/", layer=True), SYSTEM, [])}


def test_a_layer_adds_and_merges_but_never_hides(tmp_path):
    for folder in ("usr", "etc/new", "etc/ssl", "opt/tool", "home"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "etc/passwd").touch()
    assert spread(tmp_path) == {"/usr": True, "/etc/new": False, "/opt/tool": False}


def test_no_link_in_a_layer_is_followed(tmp_path):
    (outside := tmp_path / "outside/lib/inner").mkdir(parents=True)
    (root := tmp_path / "layer").joinpath("opt").mkdir(parents=True)
    for name in ("usr", "etc", "var", "opt/tool"):
        (root / name).symlink_to(outside.parents[1])
    assert spread(root) == {}
