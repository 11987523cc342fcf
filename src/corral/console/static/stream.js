// A session's server-sent events. EventSource will not do: it hears only the names that it is told in advance.

import { request } from "./page.js";

const RETRY_MS = 1500;
const FOR_GOOD = [401, 403, 404];

/** Listens while the tab is in sight, because a browser has only six connections for all tabs of a host. */
export function follow(url, { opened, heard, lost }) {
  let listening;

  async function listen({ signal }) {
    while (!signal.aborted) {
      try {
        const response = await request(url, { signal });
        opened();
        for await (const [name, data] of frames(response.body)) {
          if (name === "session.status_terminated" || name === "session.deleted") return location.reload();
          heard(name, data);
        }
      } catch (error) {
        if (FOR_GOOD.includes(error.status)) return lost(error.message);
      }
      if (!signal.aborted) lost("The connection is lost. Trying again…");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  function adjust() {
    listening?.abort();
    if (!document.hidden) listen((listening = new AbortController()));
  }

  document.addEventListener("visibilitychange", adjust);
  adjust();
}

async function* frames(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const whole = (rest + chunk.value).split("\n\n");
    rest = whole.pop();
    for (const frame of whole) {
      const field = (name) => frame.split("\n").find((line) => line.startsWith(name))?.slice(name.length);
      if (field("event: ")) yield [field("event: "), field("data: ")];
    }
  }
}
