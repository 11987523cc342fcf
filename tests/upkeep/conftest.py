import json

import pytest

from corral import cli


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """`corral` in this process, which spares each call its imports. Returns the JSON answer, or what a failure said."""
    for name in ("CORRAL_URL", "CORRAL_CONFIG", "CORRAL_DATABASE", "CORRAL_SEALING_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def run(*arguments, code=0, **environ):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            for name, value in environ.items():
                patch.setenv(name, value or "")
            ended = cli.invoke([*map(str, arguments), "--json"])
        answer, run.notes = capsys.readouterr()
        assert ended == code, run.notes
        return run.notes if code else json.loads(answer)

    return run
