import pytest

from tests.support.registries import Mirror, uv_toolchain

GREET = '#!/bin/sh\necho "$(cat /etc/greeter/word) $(cat /usr/share/words/who)"\n'
POSTINST = """#!/bin/sh
set -e
echo configured > /etc/greeter/state
update-alternatives --install /usr/bin/salute salute /bin/greet 10
"""


@pytest.fixture(scope="session")
def mirror(tmp_path_factory):
    with Mirror(tmp_path_factory.mktemp("mirror")) as running:
        for name in ("leaf", "shared", "slow"):
            running.add_wheel(name)
        running.add_wheel("leaf", "2.0")
        running.add_wheel("branch", requires=["leaf==1.0"])
        for name, version in (("semver", "1.0.0"), ("twig", "1.0.0"), ("twig", "2.0.0")):
            running.add_tarball(name, version)
        running.add_deb("words", {"usr/share/words/who": "world"})
        greeter = {"bin/greet": GREET, "etc/greeter/word": "hello", "etc/passwd": "", "DEBIAN/postinst": POSTINST}
        running.add_deb("greeter", greeter, depends="words, bash")
        running.sign()
        yield running


@pytest.fixture(scope="session")
def hub(tmp_path_factory, mirror):
    """One server that uses the mirror."""
    home = tmp_path_factory.mktemp("corral")
    with mirror.corral(home, mirror.config("retry_seconds = 0") + uv_toolchain(home / "uv")) as running:
        yield running
