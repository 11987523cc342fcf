from pathlib import Path

from corral.testing import Call
from tests.support.terminal import Shell, clean_environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "orders"


def test_the_example_order_fails_as_it_stands_and_passes_once_fixed(corral, tmp_path):
    change = {"old_string": "round(net_cents * percent / 100)", "new_string": "(net_cents * percent + 50) // 100"}
    corral.model.script = ["It is fine.", Call("edit", {"file_path": "tax.py", **change}), "Fixed."]
    places = {"CORRAL_URL": corral.url, "CORRAL_API_KEY": corral.key, "CORRAL_DATA": str(tmp_path)}
    done = Shell(EXAMPLE, clean_environment() | places).json("run", "-C", ".", "-f", ".corral/orders/vat.md")
    assert [attempt["passed"] for attempt in done["work_order"]["receipt"]["attempts"]] == [False, True]
    assert "12 != 13" in corral.model.requests[1].texts("user")[-1]
