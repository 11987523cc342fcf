"""How soon `corral run -C` on 5,000 files makes its first model request, and what diff, apply and continuing take."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks._process import CORRAL, serving
from corral.testing import ScriptedProvider, plan
from tests.support.directories import Project
from tests.support.server import bash
from tests.support.terminal import clean_environment

FILES, FIRST_REQUEST_SECONDS, ROUNDS = 5000, 1, 5


def source_files():
    """About 4 KB each."""
    chance = random.Random(0)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(2000)]
    lines = [" ".join(chance.choices(words, k=6)) + "\n" for _ in range(20_000)]
    return {f"src/{n % 100}/{n}.py": "".join(chance.choices(lines, k=chance.randint(10, 180))) for n in range(FILES)}


def main():
    with ScriptedProvider() as model, serving(model.config()) as server, tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "project")).write(source_files()).commit()
        env = clean_environment() | {"CORRAL_URL": str(server.http.base_url), "CORRAL_API_KEY": "k"}

        def timed(*arguments, to_first_request=False):
            start, before = time.perf_counter(), len(model.requests)
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            command = subprocess.Popen(
                [CORRAL, *arguments], cwd=project.path, env=env | {"CORRAL_DATA": f"{scratch}/data"}, **quiet
            )
            while command.poll() is None and not (to_first_request and len(model.requests) > before):
                time.sleep(0.005)
            seconds = time.perf_counter() - start
            assert command.wait() == 0
            return seconds

        def first_request(*arguments):
            seconds = []
            for number in range(ROUNDS):
                project.write({"src/0/0.py": f"{number} {arguments} {time.time()}\n"})
                seconds.append(timed("run", *arguments, "Say hello.", to_first_request=True))
            return median(seconds)

        timed("run", "Warm up.")
        print(f"first request without a directory: {first_request():.2f} s")
        loose = first_request("-C", ".")
        project.sh("git gc -q")
        packed = first_request("-C", ".")
        print(f"with {FILES:,} files: {packed:.2f} s, or {loose:.2f} s if git has packed none of them")
        print(f"continuing after an edit: {first_request('-c'):.2f} s")
        print(f"a run that edits 50 files: {timed('run', '-C', '.', plan(bash('sed -i 1d src/1/*'))):.2f} s")
        print(f"diff: {timed('diff'):.2f} s; apply: {timed('apply'):.2f} s")
    return max(loose, packed) > FIRST_REQUEST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
