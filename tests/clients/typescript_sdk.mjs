// The official TypeScript SDK against a server that test_clients.py has started.
import assert from "node:assert/strict";
import { test } from "node:test";

import Anthropic, { toFile } from "@anthropic-ai/sdk";

const { beta } = new Anthropic({ maxRetries: 0 });
const TOOLSET = { type: "agent_toolset_20260401" };

const text = (words) => [{ type: "text", text: words }];
const message = (words) => ({ type: "user.message", content: text(words) });
const call = (name, input) => message(`call ${name} ${JSON.stringify(input)}`);
const reply = (events) => events.findLast((event) => event.type === "agent.message").content[0].text;
const ids = (items) => items.map((item) => item.id);

async function all(pages) {
  const items = [];
  for await (const item of pages) items.push(item);
  return items;
}

async function newSession(tools = [TOOLSET], more = {}) {
  const agent = await beta.agents.create({ name: "agent", model: "scripted", tools });
  const environment = await beta.environments.create({ name: "environment" });
  return beta.sessions.create({ agent: agent.id, environment_id: environment.id, ...more });
}

async function turn(session, event, options = {}) {
  const stream = await beta.sessions.events.stream(session.id, options);
  await beta.sessions.events.send(session.id, { events: [event] });
  const seen = [];
  for await (const each of stream) {
    seen.push(each);
    if (each.type === "session.status_idle") return seen;
  }
  assert.fail("the stream ended before idle");
}

test("agents are versioned, paged and archived", async () => {
  const agent = await beta.agents.create({ name: "first", model: "scripted", metadata: { team: "a" } });
  await beta.agents.update(agent.id, { version: 1, name: "second" });
  const third = await beta.agents.update(agent.id, { system: "Be brief.", metadata: { team: null } });
  assert.deepEqual([third.version, third.name, third.metadata], [3, "second", {}]);
  assert.equal((await beta.agents.retrieve(agent.id, { version: 1 })).name, "first");

  const versions = await all(beta.agents.versions.list(agent.id, { limit: 2 }));
  assert.deepEqual(versions.map((each) => each.version), [3, 2, 1]);

  await beta.agents.archive(agent.id);
  assert.ok(!ids(await all(beta.agents.list())).includes(agent.id));
  assert.ok(ids(await all(beta.agents.list({ include_archived: true }))).includes(agent.id));
});

test("an environment is changed and deleted", async () => {
  const networking = { type: "limited", allowed_hosts: ["api.example.com"] };
  const { id } = await beta.environments.create({ name: "closed", config: { type: "cloud", networking } });
  const changed = await beta.environments.update(id, { description: "Few hosts." });
  assert.deepEqual(changed.config.networking.allowed_hosts, networking.allowed_hosts);
  assert.equal((await beta.environments.delete(id)).type, "environment_deleted");
});

test("a turn streams its deltas, and the history has the same events", async () => {
  const session = await newSession([]);
  const seen = await turn(session, message("Grüße 🐎"), { event_deltas: ["agent.message"] });
  const deltas = seen.filter((event) => event.type === "event_delta");
  assert.equal(deltas.map((event) => event.delta.content.text).join(""), "You said: Grüße 🐎");
  assert.equal(reply(seen), "You said: Grüße 🐎");

  const history = await all(beta.sessions.events.list(session.id, { limit: 3 }));
  assert.deepEqual(ids(history), ids(seen).filter(Boolean));
  const messages = await all(beta.sessions.events.list(session.id, { types: ["user.message", "agent.message"] }));
  assert.equal(messages.length, 2);

  const [thread] = await all(beta.sessions.threads.list(session.id));
  assert.equal(reply(await all(beta.sessions.threads.events.list(thread.id, { session_id: session.id }))), reply(seen));
  assert.equal((await beta.sessions.archive(session.id)).status, "terminated");
  assert.equal((await beta.sessions.delete(session.id)).id, session.id);
});

test("sessions are filtered and paged", async () => {
  const first = await newSession([]);
  const second = await beta.sessions.create({ agent: first.agent.id, environment_id: first.environment_id });
  const filters = { agent_id: first.agent.id, statuses: ["idle"], "created_at[gte]": first.created_at };
  assert.deepEqual(ids(await all(beta.sessions.list({ ...filters, limit: 1 }))), [second.id, first.id]);
});

test("a custom tool waits for the client's result", async () => {
  const tool = { type: "custom", name: "weather", description: "The weather.", input_schema: { type: "object" } };
  const session = await newSession([tool]);
  const asked = await turn(session, call("weather", { city: "Oslo" }));
  const use = asked.find((event) => event.type === "agent.custom_tool_use");
  assert.deepEqual(use.input, { city: "Oslo" });
  assert.deepEqual(asked.at(-1).stop_reason, { type: "requires_action", event_ids: [use.id] });

  const result = { type: "user.custom_tool_result", custom_tool_use_id: use.id, content: text("Snow.") };
  assert.equal(reply(await turn(session, result)), "Result: Snow.");
});

test("a command runs once it is allowed, and not if it is denied", async () => {
  const session = await newSession([{ ...TOOLSET, default_config: { permission_policy: { type: "always_ask" } } }]);
  async function answered(command, answer) {
    const [id] = (await turn(session, call("bash", { command }))).at(-1).stop_reason.event_ids;
    return reply(await turn(session, { type: "user.tool_confirmation", tool_use_id: id, ...answer }));
  }
  assert.match(await answered("touch denied", { result: "deny", deny_message: "Not today." }), /Not today\./);
  assert.equal(await answered("touch allowed; ls", { result: "allow" }), "Result: allowed");
});

test("an upload is mounted, and an output is downloaded", async () => {
  const bytes = Buffer.from([0, 255, 13, 10, 45, 45]);
  const file = await beta.files.upload({ file: await toFile(bytes, "données.bin") });
  assert.deepEqual([file.filename, file.size_bytes], ["données.bin", bytes.length]);

  const session = await newSession([TOOLSET], { resources: [{ type: "file", file_id: file.id, mount_path: "in" }] });
  await turn(session, call("bash", { command: "cp /mnt/session/uploads/in /mnt/session/outputs/out.bin" }));
  const output = (await all(beta.files.list({ scope_id: session.id, limit: 1 }))).find((each) => each.downloadable);
  assert.deepEqual(Buffer.from(await (await beta.files.download(output.id)).arrayBuffer()), bytes);
});

test("a skill keeps the paths of its files", async () => {
  const files = async () => [
    await toFile(Buffer.from("---\nname: greet\ndescription: Greets.\n---\nSay hello."), "greet/SKILL.md"),
    await toFile(Buffer.from("echo hello"), "greet/scripts/hello.sh"),
  ];
  const skill = await beta.skills.create({ files: await files() });
  const version = await beta.skills.versions.create(skill.id, { files: await files() });
  assert.deepEqual(ids(await all(beta.skills.versions.list(skill.id))), [version.id, skill.latest_version_id]);
  const zip = await beta.skills.versions.download(version.id, { skill_id: skill.id });
  assert.ok(Buffer.from(await zip.arrayBuffer()).includes("greet/scripts/hello.sh"));
});

test("a vault never returns its secret", async () => {
  const vault = await beta.vaults.create({ display_name: "vault" });
  const auth = { type: "static_bearer", mcp_server_url: "https://mcp.example.com/sse", token: "a-secret-token" };
  await beta.vaults.credentials.create(vault.id, { auth });
  const [credential] = await all(beta.vaults.credentials.list(vault.id));
  assert.deepEqual(credential.auth, { type: auth.type, mcp_server_url: auth.mcp_server_url });
});

test("a memory changes only if its precondition holds", async () => {
  const { id: memory_store_id } = await beta.memoryStores.create({ name: "notes" });
  const memory = await beta.memoryStores.memories.create(memory_store_id, { path: "/a.md", content: "One." });
  const precondition = { type: "content_sha256", content_sha256: memory.content_sha256 };
  const write = (content) => beta.memoryStores.memories.update(memory.id, { memory_store_id, content, precondition });
  await write("Two.");
  await assert.rejects(write("Three."), Anthropic.ConflictError);
  assert.equal((await beta.memoryStores.memories.retrieve(memory.id, { memory_store_id })).content, "Two.");
});

test("a deployment starts a session", async () => {
  const { agent, environment_id } = await newSession([]);
  const initial_events = [message("Hello.")];
  const deployment = await beta.deployments.create({ name: "daily", agent: agent.id, environment_id, initial_events });
  const run = await beta.deployments.run(deployment.id);
  assert.deepEqual(ids(await all(beta.deploymentRuns.list({ deployment_id: deployment.id }))), [run.id]);
  assert.equal((await beta.sessions.retrieve(run.session_id)).deployment_id, deployment.id);
});

test("errors have the SDK's classes, and name their cause", async () => {
  const stranger = new Anthropic({ apiKey: "wrong" });
  await assert.rejects(stranger.beta.agents.list(), Anthropic.AuthenticationError);
  await assert.rejects(beta.sessions.events.stream("sesn_missing"), Anthropic.NotFoundError);
  await assert.rejects(beta.agents.create({ name: "", model: "scripted" }), (error) => {
    assert.ok(error instanceof Anthropic.BadRequestError);
    assert.match(error.error.error.message, /^name: /);
    assert.equal(error.requestID, error.error.request_id);
    return true;
  });
});
