// Starts the chat with the model of `nibble serve`, which sends this file as start.js. The page is a client like any other.
import { element, run, useModel } from "./chat.js";

/** @param {string} route @param {RequestInit} request */
async function call(route, request) {
  const key = element("key").value.trim();
  const headers = new Headers({ "Content-Type": "application/json" });
  // A header is bytes, and the server's key is UTF-8.
  if (key) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`);
  const response = await fetch(route, { ...request, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  element("unlock").hidden = response.status !== 401;
  if (response.ok) return response;
  if (response.status === 401)
    throw new Error(key ? "That is not this server's API key." : "This server needs its API key.");
  const refusal = await response.json().catch(() => undefined);
  throw new Error(refusal?.error?.message ?? `The server answered ${response.status}.`);
}

/** The JSON of each server-sent event. @param {Response} response */
async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const text = (await reader?.read().catch(() => undefined))?.value;
    if (text === undefined) throw new Error("The connection to the server broke.");
    const lines = (unread + text).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

/** @type {import("./chat.js").Generate} */
async function* generate(conversation, { signal, temperature }) {
  const messages = conversation.map(({ role, content, reasoning }) => ({
    role,
    content,
    reasoning_content: reasoning,
  }));
  const body = JSON.stringify({ messages, temperature, stream: true, stream_options: { include_usage: true } });
  for await (const { error, choices, usage } of eventsOf(
    await call("v1/chat/completions", { method: "POST", body, signal }),
  )) {
    if (error) throw new Error(error.message);
    const { delta = {}, finish_reason: reason } = choices[0] ?? {};
    // The page sets no limit of its own, so only the context cuts a reply short.
    const ending = reason === "length" ? "full" : reason && "stop";
    const [text, reasoning] = [delta.content ?? "", delta.reasoning_content ?? ""];
    if (text || reasoning || ending || usage)
      yield { text, reasoning, ending: ending ?? "", tokens: usage?.completion_tokens };
  }
}

function connect() {
  return run(async (signal) => {
    const [model] = (await (await call("v1/models", { signal })).json()).data;
    useModel(generate, `${model.id}, with a context of ${model.max_model_len.toLocaleString("en")} tokens`);
  });
}

element("unlock").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  connect();
};
connect();
