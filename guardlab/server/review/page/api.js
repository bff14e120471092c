import { session } from "./session.js";

const TIMEOUT_MS = 60_000;

/** GET, or POST if there is a body. An error has the HTTP `status`, if an answer came. */
export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (session.token) headers.Authorization = `Bearer ${session.token}`;
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const reply = await fetch(`v1/review${path}`, { ...request, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new Error("The server does not answer. Check that it runs, and try again.");
  });
  const content = await reply.json().catch(() => null);
  if (reply.ok && content) return content;
  throw Object.assign(new Error(content?.detail ?? `The server answered ${reply.status}.`), { status: reply.status });
}

export const fetchRow = (id) => call(`/row?${new URLSearchParams({ id, kind: session.kind })}`);
