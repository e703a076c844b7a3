// @modelcontextprotocol/sdk 1.x. Styles: `tasks` (callToolStream) and `plain` (callTool).

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CallToolResultSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import * as scenario from "./scenario.mjs";

const { style, url, command, args, report } = scenario;
const client = new Client(scenario.identity, { capabilities: { elicitation: { form: {} } } });
const { tasks } = client.experimental;
client.setRequestHandler(ElicitRequestSchema, scenario.answer);

const callPlainly = (name, values, options) =>
  client.callTool({ name, arguments: values }, CallToolResultSchema, options);

async function callAsTask(name, values) {
  let id;
  for await (const message of tasks.callToolStream({ name, arguments: values })) {
    if (message.type === "taskCreated") id = message.task.taskId;
    if (message.type === "result") return message.result;
  }
  // Of a failed task, the stream says only that it failed.
  return tasks.getTaskResult(id, CallToolResultSchema);
}

async function cancelTask() {
  const { taskId } = (await tasks.callToolStream({ name: "bake", arguments: {} }).next()).value.task;
  const { statusMessage } = await scenario.poll(() => tasks.getTask(taskId), (t) => t.statusMessage);
  const { status } = await tasks.cancelTask(taskId);
  return { message: statusMessage, status };
}

await client.connect(
  url ? new StreamableHTTPClientTransport(url) : new StdioClientTransport({ command, args }),
);
await client.listTools(); // The client learns from the list which tools it may call as tasks.
if (style === "tasks") {
  await scenario.run(callAsTask, cancelTask);
  if (client.getServerCapabilities().tasks.list) {
    report({ listed: (await tasks.listTasks()).tasks.map((task) => task.status) });
  }
} else {
  await scenario.run(callPlainly, () => scenario.cancelCall((o) => callPlainly("bake", {}, o)));
}
report({ oven: await scenario.outcome(callPlainly("oven", {})) });
await client.close();
