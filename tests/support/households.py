"""A session with some of all that a server keeps, to be found again on another."""

from tests.support import vaults
from tests.support.server import Session, bash, said
from tests.support.sites import API

SECRET = "only-in-the-vault"


class Household:
    def __init__(self, corral):
        beta = corral.beta
        vault = beta.vaults.create(display_name="vault")
        beta.vaults.credentials.create(vault.id, auth=vaults.variable(SECRET, hosts=[API]))
        upload = beta.files.upload(file=("table.csv", b"uploaded\n", "text/csv"))
        self.memory_store = beta.memory_stores.create(name="notes")
        beta.memory_stores.memories.create(self.memory_store.id, path="/fact.md", content="remembered\n")
        resources = [
            {"type": "file", "file_id": upload.id, "mount_path": "table.csv"},
            {"type": "memory_store", "memory_store_id": self.memory_store.id},
        ]
        networking = {"type": "limited", "allowed_hosts": [API]}
        environment = corral.environment(config={"type": "cloud", "networking": networking})
        self.session = corral.session(environment=environment, vault_ids=[vault.id], resources=resources)
        self.session.do(bash("echo written > file; echo delivered > /mnt/session/outputs/report; echo zebra café"))
        self.history = [event.id for event in self.session.history()]
        assert self._search(corral)

    def continues_on(self, corral, site):
        session = Session(corral, self.session.id)
        assert [event.id for event in session.history()][: len(self.history)] == self.history
        assert self._search(corral)
        (report,) = [file for file in corral.beta.files.list(scope_id=session.id) if file.filename == "report"]
        assert corral.beta.files.download(report.id).read() == b"delivered\n"
        read = "cat file /mnt/session/uploads/table.csv /mnt/memory/notes/fact.md"
        (result,) = session.do(bash(f'{read}; curl -sS -o /dev/null -H "Authorization: $TOKEN" {site.url()}'))
        assert said(result).endswith("written\nuploaded\nremembered\n"), said(result)
        assert site.seen.pop().headers["authorization"] == SECRET

    def _search(self, corral):
        return (
            corral.http.get(f"{self.session.path}/search", params={"query": "zebra"}).raise_for_status().json()["data"]
        )
