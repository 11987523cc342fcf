import io
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from corral.testing import Call
from tests.support.registries import Mirror
from tests.support.server import bash

EXAMPLE = Path(__file__).parents[2] / "examples" / "financial_analyst" / "main.py"
ANALYSIS = """
import collections, csv, pathlib
import matplotlib, openpyxl

uploads, outputs = pathlib.Path("/mnt/session/uploads"), pathlib.Path("/mnt/session/outputs")
gaps = collections.Counter()
for row in csv.DictReader((uploads / "sales.csv").open()):
    gaps[row["region"]] += int(row["revenue"])
for _, region, planned in openpyxl.load_workbook(uploads / "budget.xlsx").active.iter_rows(2, values_only=True):
    gaps[region] -= planned
bars = "".join(f'<rect y="{20 * n}" height="15" width="{abs(gap) // 500}"/>' for n, gap in enumerate(gaps.values()))
(outputs / "chart.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg">{bars}</svg>')
(outputs / "report.md").write_text(f"{min(gaps, key=gaps.get)} fell behind. ![](chart.svg)")
"""


def add_installed(mirror, name, requires=()):
    """Offers the code of a package that the tests' own environment has."""
    mirror.add_wheel(name, requires=requires)
    page = "wheels", f"/{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(content := io.BytesIO(mirror.pages[page]), "a") as wheel:
        for file in metadata.files(name):
            if file.suffix == ".py":
                wheel.write(file.locate(), file)
    mirror.pages[page] = content.getvalue()


def test_the_books_go_in_and_a_report_with_a_chart_comes_out(tmp_path, tmp_path_factory):
    with Mirror(tmp_path_factory.mktemp("mirror")) as mirror:
        add_installed(mirror, "openpyxl", requires=["et_xmlfile"])
        add_installed(mirror, "et_xmlfile")
        mirror.pages["mirror", "/pypi/simple/et-xmlfile/"] = mirror.pages["mirror", "/pypi/simple/et_xmlfile/"]
        mirror.add_wheel("matplotlib")  # A stand-in, since the real one takes tens of megabytes.
        with mirror.corral(tmp_path_factory.mktemp("corral")) as corral:
            write = Call("write", {"file_path": "analysis.py", "content": ANALYSIS})
            corral.model.script = [write, bash("python3 analysis.py"), "See the report."]
            environ = {"CORRAL_URL": corral.url, "CORRAL_API_KEY": corral.key}
            done = subprocess.run(
                [sys.executable, "-B", EXAMPLE], cwd=tmp_path, env=environ, capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, "[write]\n[bash]\n"), corral.model.requests[-1].results
            assert "/mnt/session/uploads/budget.xlsx" in corral.model.requests[0].system
    assert (tmp_path / "report/report.md").read_text() == "West fell behind. ![](chart.svg)"
    assert (tmp_path / "report/chart.svg").read_text().count("<rect") == 3
