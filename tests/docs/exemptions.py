"""What the pages show and these tests do not run, with the reason."""

BLOCKS = {
    "deploy/README.md": "It builds and pulls images. tests/test_deploy.py checks the files.",
    "docs/cluster.md#starting-one": "Its nodes listen on every address. tests/cluster starts each role on loopback.",
    "docs/containers.md#containers": "It would use the machine's own engine. The container tests start one of theirs.",
    "docs/operations.md#a-systemd-service": "It adds a user to the machine, and writes to /etc.",
    "docs/operations.md#upgrades": "It needs that service.",
}

COMMANDS = {
    "bin/test": "It runs these tests.",
    "bin/bench": "A benchmark needs minutes, and the machine to itself.",
}


def is_exempt(block):
    return str(block) in BLOCKS or block.page in BLOCKS
