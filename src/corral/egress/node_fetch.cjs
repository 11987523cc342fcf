// Sends Node's built-in fetch through the sandbox's proxy. Before versions 22.21 and 24, nothing else can.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const builtIn = globalThis.fetch;
const proxy = process.env.https_proxy;
const direct = (process.env.no_proxy || "").split(",");

function connect({ hostname, protocol, port }, done) {
  const net = require("net");
  const host = hostname.replace(/^\[|\]$/g, "");
  port = port || (protocol === "https:" ? 443 : 80);

  function ready(socket, event) {
    socket.once("error", done).once(event, () => done(null, socket.off("error", done)));
  }
  function secure(socket) {
    const servername = net.isIP(host) ? undefined : host;
    ready(require("tls").connect({ socket, host, port, servername, ALPNProtocols: ["http/1.1"] }), "secureConnect");
  }

  if (direct.includes(host)) return protocol === "https:" ? secure() : ready(net.connect(port, host), "connect");
  const path = net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
  const asking = require("http").request(proxy, { method: "CONNECT", path, agent: false });
  asking.once("error", done).once("connect", (reply, socket) => {
    if (reply.statusCode === 200) return protocol === "https:" ? secure(socket) : done(null, socket);
    socket.destroy();
    done(new Error(reply.statusMessage));
  });
  asking.end();
}

if (builtIn && proxy) {
  let installed = false;
  // Loading fetch takes time, so that waits for the first call.
  globalThis.fetch = function fetch(...args) {
    if (!installed) {
      installed = true;
      new Headers(); // Loads fetch, and with it the default dispatcher, whose class Node does not export.
      const current = globalThis[DISPATCHER];
      if (current && current.constructor.name === "Agent") globalThis[DISPATCHER] = new current.constructor({ connect });
    }
    return builtIn(...args);
  };
}
