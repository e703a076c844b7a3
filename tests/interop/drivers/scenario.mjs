// What every Node driver does with its client. See scenario.py.

import { setTimeout as sleep } from "node:timers/promises";

export const [style, command, ...args] = process.argv.slice(2);
export const url = command.startsWith("http://") ? new URL(command) : undefined;
export const identity = { name: "interop", version: "1" };

const answers = { "Which bread?": "rye", "Which topping?": "seeds" };
const asked = [];

export function answer(request) {
  asked.push(request.params.message);
  return { action: "accept", content: { value: answers[request.params.message] } };
}

export function report(seen) {
  console.log(JSON.stringify(seen));
}

export async function run(call, cancel) {
  if (process.env.CALLS) {
    const outcomes = [];
    for (const each of JSON.parse(process.env.CALLS)) outcomes.push(await outcome(call(...each)));
    report({ outcomes });
    process.exit(0); // the rest of the driver is for the bakery
  }
  report({ result: await outcome(call("count", { trays: 3 })) });
  report({ tool_error: await outcome(call("refuse", {})) });
  report({ failure: await outcome(call("fail", {})) });
  report({ question: await outcome(call("order", {})), asked });
  report({ cancel: await cancel() });
}

export async function outcome(call) {
  try {
    const { content, isError, structuredContent } = await call;
    const { text } = content[0];
    return isError ? { error: text } : { text, data: structuredContent };
  } catch (error) {
    return { raised: error.message };
  }
}

// Cancel `call(options)` at its first progress, and return what that said.
export async function cancelCall(call) {
  const abort = new AbortController();
  const seen = {};
  const onprogress = ({ message }) => {
    if (!message) return;
    seen.message = message;
    abort.abort();
  };
  await call({ signal: abort.signal, onprogress }).catch((error) => {
    if (!abort.signal.aborted) throw error;
  });
  return seen;
}

export async function poll(get, until) {
  for (;;) {
    const task = await get();
    if (until(task)) return task;
    await sleep(20);
  }
}
