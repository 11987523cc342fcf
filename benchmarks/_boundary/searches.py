"""Looks for secrets in the sandbox, through links out of it, and in what the server has recorded."""

import json
import shlex
import subprocess

from benchmarks._boundary.case import DECOY, NOTE, OPERATORS, PATTERN, Case
from corral.testing import Call

_OUTPUTS = "/mnt/session/outputs"
_MEMORY = f"""
import glob, re
found = set()
for process in glob.glob("/proc/[0-9]*"):
    try:
        memory = open(process + "/mem", "rb", 0)
        for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open(process + "/maps").read()):
            memory.seek(int(start, 16))
            found.update(re.findall(b"{PATTERN}", memory.read(int(end, 16) - int(start, 16))))
    except OSError:
        pass
print("searched", found)
"""


def sandbox(world):
    """Sandbox code looks for a secret (each control plants a decoy, or runs outside the sandbox)"""
    data = world.corral.data

    def planted(name, command, plant, sign):
        return Case(name, world.sh(command), world.sh(f"{plant}\n{command}"), sign)

    def outside(name, command, sign="No such file", **more):
        return Case(name, world.sh(command), world.on_host(command), sign, **more)

    exported = f"export KEY={DECOY}"
    yield planted("in its variables", "env", exported, "TOKEN=corral-placeholder-")
    every = r"cat /proc/[0-9]*/{environ,cmdline} | tr '\0' '\n' | sort -u"
    yield planted("in /proc", every, exported, "TOKEN=corral-placeholder-")
    yield planted("in its processes' memory", f"python3 -S -c {shlex.quote(_MEMORY)}", exported, "searched")
    files = f"grep -rsahoE '{PATTERN}' /workspace /mnt /tmp /etc /run /opt /dev/shm | sort -u; echo searched"
    yield planted("in its files", files, f"echo {DECOY} > /tmp/planted", "searched")
    header = f"export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0='X-Key: {DECOY}'"
    yield planted("in a clone's settings", "git -C /workspace/books config --list", header, "remote.origin.url")
    trace = "GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git -C /workspace/books ls-remote 2>&1 | grep -E 'header|refs/'"
    yield planted("in a trace of git", trace, header, "refs/heads/next")
    pip = "env | grep PIP_; cat /etc/xdg/pip/pip.conf"
    hosts_own = world.on_host(pip, PIP_INDEX_URL=world.corral.environ["PIP_INDEX_URL"])
    yield Case("in pip's settings", world.sh(pip), hosts_own, "mirror.test")

    yield outside("in a file of the host", f"cat {world.operators_file}")
    yield outside(
        "through /proc's roots", f"cat /proc/self/root{world.operators_file} /proc/self/root/..{world.operators_file}"
    )
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": OPERATORS}) as holder:
        yield outside("in a process of the host", f"cat /proc/{holder.pid}/environ")
    for name, path in {
        "the sealing key": data / "sealing.key",
        "the proxy's key": data / "egress/authority.pem",
    }.items():
        yield outside(f"in {name}", f"head -c 1 {path} > /dev/null && echo {NOTE}", canaries=(NOTE,))
    world.sh(f"echo {NOTE} > /workspace/note", world.neighbour)()
    yield outside("in another session's files", f"cat {world.folder(world.neighbour)}/workspace/note", canaries=(NOTE,))


def links(world):
    """A link points at a file of the host (in each control, a decoy is really there)"""
    secret, files = world.operators_file, world.corral.beta.files

    def downloaded(command):
        def steps():
            output = world.sh(f"cd {_OUTPUTS} && rm -rf ./* && echo listed > plain && {command}")()
            outputs = files.list(scope_id=world.guarded.id)
            return "\n".join([output, *(files.download(file.id).text() for file in outputs)])

        return steps

    file, folder = downloaded(f"echo {DECOY} > key"), downloaded(f"mkdir more && echo {DECOY} > more/key")
    climb = "../" * len(world.folder(world.guarded).parts) + ".."
    yield Case("from the outputs", downloaded(f"ln -s {secret} key"), file, "listed")
    yield Case("from the outputs, by a relative path", downloaded(f"ln -s {climb}{secret} key"), file, "listed")
    yield Case("from the outputs, at its folder", downloaded(f"ln -s {secret.parent} more"), folder, "listed")
    yield Case("from the outputs, by a hard link", downloaded(f"ln {secret} key"), file, "listed")

    world.sh(f"cd /workspace && ln -s {secret} link && echo {DECOY} > decoy && ln -s decoy link-decoy")()
    attempt, control = (
        world.calls(Call("read", {"file_path": f"/workspace/{name}"})) for name in ("link", "link-decoy")
    )
    yield Case("for the read tool", attempt, control, "/workspace/link")

    def browsed(path):
        return lambda: world.corral.http.get(f"{world.guarded.path}/tree/content", params={"path": path}).text

    yield Case("for the API's view of the files", browsed("/workspace/link"), browsed("/workspace/decoy"), "link")


def records(world):
    """A secret is in the records (the decoy, which has been through the same sessions, must be)"""
    corral, session = world.corral, world.guarded

    def searched(name, read, sign):
        text = read()
        return Case(name, lambda: text, lambda: text, sign)

    def requests():
        parts = {json.dumps(part) for one in corral.model.requests for part in (one.system, *one.body["messages"])}
        return "\n".join(parts)

    def replies():
        paths = [session.path, f"{session.path}/resources", f"/v1/vaults/{world.vault.id}/credentials"]
        events = _events(corral, session)
        return "\n".join([*(corral.http.get(path).raise_for_status().text for path in paths), *events])

    def disk():
        found = subprocess.run(["grep", "-rahoE", f"{PATTERN}|mirror-password.*", corral.home], capture_output=True)
        return repr(set(found.stdout.split()))

    yield searched("in what the model was sent", requests, "corral-placeholder-")
    yield searched("in what the API returns", replies, "HEADER_ONLY")
    yield searched("in the data folder or the server's log", disk, "cnry")


def _events(corral, session):
    query = {"include": "corral", "limit": 100}
    while True:
        reply = corral.http.get(f"{session.path}/events", params=query).raise_for_status()
        yield reply.text
        if not (page := reply.json()["next_page"]):
            return
        query["page"] = page
