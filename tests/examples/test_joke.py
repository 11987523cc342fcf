import subprocess
import sys
from pathlib import Path

from corral.testing import Call

EXAMPLE = Path(__file__).parents[2] / "examples" / "joke.py"


def test_the_joke_is_written_and_told(corral):
    corral.model.script = [Call("write", {"file_path": "joke.txt", "content": "Grit."}), "It has grit."]
    environ = {"CORRAL_URL": corral.url, "CORRAL_API_KEY": corral.key}
    done = subprocess.run([sys.executable, EXAMPLE], env=environ, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "It has grit.\n", "[write]\n")
    assert [path.read_text() for path in corral.written("joke.txt")] == ["Grit."]
