// @modelcontextprotocol/client 2.x. Styles: `tasks` (its Tasks extension), `plain` (2026-07-28
// without the extension) and `legacy` (its default, the 2025-11-25 handshake).

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import * as scenario from "./scenario.mjs";

const { style, url, command, args, report } = scenario;
const tasks = new TasksClientExtension();
const client = new Client(scenario.identity, {
  capabilities: { elicitation: { form: {} } },
  extensions: style === "tasks" ? [tasks] : [],
  versionNegotiation: style === "legacy" ? undefined : { mode: "auto" },
});
client.setRequestHandler("elicitation/create", scenario.answer);

const callPlainly = (name, values, options) => client.callTool({ name, arguments: values }, options);
const start = async (name, values) => (await tasks.callTool({ name, arguments: values })).task.taskId;

async function callAsTask(name, values) {
  const id = await start(name, values);
  const onUpdate = async ({ inputRequests = {} }) => {
    for (const [key, request] of Object.entries(inputRequests)) {
      await tasks.update(id, { [key]: scenario.answer(request) });
    }
  };
  const { result, error } = await tasks.waitFor(id, { onUpdate });
  if (error) throw new Error(error.message);
  return result;
}

async function cancelTask() {
  const id = await start("bake", {});
  const { statusMessage } = await scenario.poll(() => tasks.get(id), (task) => task.statusMessage);
  await tasks.cancel(id);
  const { status } = await tasks.waitFor(id);
  return { message: statusMessage, status };
}

await client.connect(
  url ? new StreamableHTTPClientTransport(url) : new StdioClientTransport({ command, args }),
);
await client.listTools(); // With the list, the client checks results against their schemas.
if (style === "tasks") {
  await scenario.run(callAsTask, cancelTask);
} else {
  await scenario.run(callPlainly, () => scenario.cancelCall((o) => callPlainly("bake", {}, o)));
}
report({ oven: await scenario.outcome(callPlainly("oven", {})) });
await client.close();
