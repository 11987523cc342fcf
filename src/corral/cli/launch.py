"""Starting or continuing a session, by the flags that `run`, the conversation and `acp` share."""

import math
from dataclasses import dataclass

from corral.cli import directory, local_model, options, sessions, units
from corral.cli.client import Client
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.resources import agents, files, memory, network, secrets
from corral.cli.resources.secrets import Secret
from corral.cli.sessions import Session
from corral.domain.json import JsonObject


@dataclass(frozen=True, kw_only=True)
class Launch:
    model: options.Model = None
    agent: options.Agent = None
    latest: options.Latest = False
    resume: options.Resume = None
    name: options.Name = None
    directory: options.Directory = None
    files: options.Files = None
    allow: options.Allow = None
    secrets: options.Secrets = None
    memory: options.Memory = None
    budget: options.Budget = None

    @property
    def continues(self) -> bool:
        return self.latest or self.resume is not None

    def check(self) -> None:
        """Finds the mistakes that show without a server."""
        if self.latest and self.resume is not None:
            raise Usage("Give -c or -r, not both.")
        files.check_inputs(self.files or ())
        network.checked(self.allow)
        if self.budget is not None and not 0 < self.budget <= 1e9:
            raise Usage("--budget takes an amount of dollars above 0, such as 2.50.")
        if self.directory is not None:
            directory.check(self.directory)

    def session(self, task: str = "", *, may_wait: bool = True) -> Session:
        """A session that is ready for its next message, which the caller sends. A new one is titled by `task`."""
        self.check()
        definition = None if self.continues else agents.definition(self.agent)
        client = connect(starts_work=True)
        if self.continues:
            session = sessions.find(client, self.resume)
            if session.status == "needs_input" and not may_wait:
                ways = f"See `corral attach {session.handle}`, or `corral stop {session.handle}`."
                raise Usage(f"Session {session.handle} waits for an answer. {ways}")
            session = self._continued(session)
        else:
            session = self.create(client, definition, task)
        files.mount(session, self.files or ())
        return session

    def create(self, client: Client, definition: agents.Definition | None, task: str) -> Session:
        fields = self.fields(client, definition, task)
        with network.deleted_if_refused(client, fields["environment_id"]):
            return sessions.create(client, fields)

    def fields(self, client: Client, definition: agents.Definition | None, task: str) -> JsonObject:
        """What a new session is created with. This makes its environment."""
        granted, hosts = self._access(client)
        if self.name is not None:
            sessions.check_name(client, self.name)
        stored = (
            agents.publish(client, definition, self.model) if definition else agents.on_server(client, self.agent or "")
        )
        model = self.model or stored["model"]["id"]
        local_model.prepare(model)
        copy = directory.send(client, self.directory) if self.directory is not None else {}
        return copy | {
            "agent": agents.reference(stored, model),
            "resources": memory.resources(client, self.memory or ()),
            "budget": self._budget(),
            "environment_id": network.new_environment(client, hosts),
            "vault_ids": [secret.vault_id for secret in granted],
            "title": sessions.title(task),
            "metadata": copy.get("metadata", {}) | sessions.labels(self.name),
        }

    def _budget(self) -> JsonObject | None:
        if self.budget is None:
            return None
        cents = math.ceil(round(self.budget * 100, 6)) or 1
        return {"type": "limit", "max_list_cost": {"amount": str(cents), "currency": "USD"}}

    def _access(self, client: Client) -> tuple[list[Secret], list[str]]:
        granted = [secrets.find(client, name) for name in dict.fromkeys(self.secrets or ())]
        hosts = [*network.checked(self.allow), *(host for secret in granted for host in secret.hosts)]
        return granted, list(dict.fromkeys(hosts))

    def _continued(self, session: Session) -> Session:
        handle, own_agent = session.handle, session.record["agent"]
        if self.model not in (None, session.model) and session.is_running:
            raise Usage(
                f"Session {handle} is running on {session.model}. Leave out -m, or `corral stop {handle}` first."
            )
        if self.agent not in (None, own_agent["name"], own_agent["id"]):
            raise Usage(
                f"Session {handle} keeps the agent that it started with, {own_agent['name']}. Leave out --agent."
            )
        granted, hosts = self._access(session.client)
        secrets.require_held(session, granted)
        mounted = {resource.get("memory_store_id") for resource in session.record["resources"]}
        for name in self.memory or ():
            if not (store := memory.find(session.client, name)) or store["id"] not in mounted:
                raise Usage(f"Session {handle} was started without the memory {name}, and cannot be given it now.")
        if self.budget is not None and not session.record["budget"]:
            raise Usage(f"Session {handle} was started without a budget, and cannot be given one now.")
        if self.budget is not None and self.budget <= (spent := session.record["corral"]["cost_usd"]):
            raise Usage(f"--budget is for the whole session, and {handle} has spent {units.dollars(spent)} already.")
        model, new_name = self.model or session.model, None if self.name == session.name else self.name
        if new_name is not None:
            sessions.check_name(session.client, new_name)
        local_model.prepare(model)
        network.allow(session, hosts)
        directory.bring_in(session.client, session, self.directory)
        session = session.running_on(model)
        if budget := self._budget():  # Last, since it may set the agent going again.
            session.client.post(session.path, {"budget": budget})
            session = session.refreshed()
        return session.renamed(new_name) if new_name else session
