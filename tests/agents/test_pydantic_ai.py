"""An agent of pydantic-ai's in a task: what a restart keeps, and what is refused."""

import asyncio
import collections
import dataclasses
import itertools
import json

import anyio
import pytest
from pydantic import BaseModel, SecretStr
from pydantic_ai import (
    AbstractToolset,
    Agent,
    ApprovalRequired,
    CancellationToken,
    CombinedToolset,
    ExternalToolset,
    FunctionToolset,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolDefinition,
    UsageLimits,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, Capability
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import DynamicToolset

from callboard import Board, InvalidInput, TaskConfig, TaskFailed
from callboard.pydantic_ai import CallboardDurability
from callboard.testing import rerun

from .pydantic_ai_rig import agent_of, call, output_of, replayed, results_in, running, scripted


@pytest.fixture(autouse=True)
def anyio_backend():
    return "asyncio"


@pytest.fixture
def effects():
    return []


@pytest.fixture
def refund(effects):
    async def refund(order: str = "7") -> str:
        effects.append(order)
        return f"refunded {order}"

    return refund


async def test_outside_a_task_nothing_changes(refund):
    result = await agent_of([call("refund")], tools=[refund]).run("go")
    assert result.output == "refunded 7"


async def test_replay_calls_no_model_and_no_tool_and_gives_the_same_run(refund, effects):
    seen = []
    agent = agent_of([call("refund")], [call("refund", order="8")], tools=[refund], seen=seen)

    async def work(task):
        result = await agent.run("go")
        return result.output, result.run_id, result.conversation_id, result.usage

    first, second, steps = await replayed(work)
    assert first == second
    assert (first[0], effects, len(seen)) == ("refunded 7 | refunded 8", ["7", "8"], 3)
    assert steps == [
        f"support/{each}"
        for each in ["begin", "turn 1", "tool refund c1", "turn 2", "tool refund c1#2", "turn 3"]
    ]


class Preparing(FunctionModel):
    """Adds a request to each conversation, which pydantic-ai must merge with the last one."""

    def __init__(self, suspends_at=None):
        super().__init__(self.respond, stream_function=self.stream)
        self.prepared, self.sent, self.suspends_at = [], [], suspends_at

    def prepare_messages(self, messages, parameters=None):
        self.prepared.append(len(results_in(messages)))
        added = ModelRequest([UserPromptPart("Be brief.")])
        return [*super().prepare_messages(messages, parameters), added]

    async def respond(self, messages, info):
        self.sent.append([[getattr(p, "content", None) for p in each.parts] for each in messages])
        turn = len(results_in(messages))
        if turn == self.suspends_at and isinstance(messages[-1], ModelRequest):
            return ModelResponse([TextPart("Wait.")], state="suspended")
        return ModelResponse([call("look", f"c{turn}", n=turn) if turn < 5 else TextPart("Done.")])

    async def stream(self, messages, info):
        [part] = (await self.respond(messages, info)).parts
        if isinstance(part, TextPart):
            yield part.content
        else:
            yield {
                0: DeltaToolCall("look", part.args_as_json_str(), tool_call_id=part.tool_call_id)
            }


async def run_with_a_pause(model, *, crash, capabilities=(), **options):
    """Its fourth tool call waits for an approval."""

    async def look(ctx: RunContext, n: int) -> int:
        if n == 3 and not ctx.tool_call_approved:
            raise ApprovalRequired
        return n

    capabilities = [*capabilities, CallboardDurability(**options)]
    agent = Agent(model, name="support", tools=[look], capabilities=capabilities)
    async with running(output_of(agent)) as rig:
        await rig.question()
        if crash:
            await rig.crash()
        await rig.answer(True)
        assert await rig.result() == "Done."
    return model


async def deaf(ctx, events): ...


@pytest.mark.parametrize(("suspends_at", "listener"), [(None, None), (4, None), (None, deaf)])
async def test_replay_prepares_only_requests_that_are_sent_and_the_model_sees_no_difference(
    suspends_at, listener
):
    whole, resumed = [
        await run_with_a_pause(Preparing(suspends_at), crash=crash, event_stream_handler=listener)
        for crash in (False, True)
    ]
    assert resumed.sent == whole.sent
    assert whole.sent[-1][-1] == [4, "Be brief."]
    assert list(dict.fromkeys(resumed.prepared[4:])) == [0, 4, 5]  # the first is always prepared


async def test_hook_sees_the_prepared_request_in_a_replay_too():
    seen = []

    class Watching(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            seen.append(request_context.messages[-1].parts[-1].content)
            return response

    await run_with_a_pause(Preparing(), crash=True, capabilities=[Watching()])
    assert seen == ["Be brief."] * 10


async def test_parallel_tools_keep_their_own_results():
    second_ended = anyio.Event()

    async def look(name: str) -> str:
        await second_ended.wait() if name == "a" else second_ended.set()
        return name

    agent = agent_of([call("look", "c1", name="a"), call("look", "c2", name="b")], tools=[look])
    first, second, _ = await replayed(output_of(agent))
    assert first == second == "a | b"


@pytest.mark.parametrize(("repeatable", "runs"), [((), 1), ({"slow"}, 1), ({"shop_slow"}, 2)])
async def test_tool_cut_short_runs_again_only_if_repeatable(effects, repeatable, runs):
    begun = anyio.Event()

    async def slow() -> str:
        effects.append("slow")
        if not begun.is_set():
            begun.set()
            await anyio.sleep_forever()
        return "done"

    agent = agent_of(
        [call("shop_slow")],
        toolsets=[FunctionToolset([slow], id="shop").prefixed("shop")],
        repeatable=repeatable,
    )
    async with running(output_of(agent)) as rig:
        await begun.wait()
        await rig.crash()
        assert ("done" if runs == 2 else "was interrupted") in await rig.result()
    assert len(effects) == runs


async def test_tool_that_asks_for_a_retry_does_so_in_the_replay_too(effects):
    def picky(n: int) -> int:
        effects.append(n)
        if n == 1:
            raise ModelRetry("Higher.")
        return n

    agent = agent_of([call("picky", n=1)], [call("picky", "c2", n=2)], tools=[picky])
    first, second, _ = await replayed(output_of(agent))
    assert (first, second, effects) == ("Higher. | 2", "Higher. | 2", [1, 2])


class Verdict(BaseModel):
    amount: int


async def test_structured_output_comes_back_as_its_class():
    agent = agent_of([call("final_result", amount=3)], output_type=Verdict)
    first, second, _ = await replayed(output_of(agent))
    assert first == second == Verdict(amount=3)


async def test_output_function_runs_once(effects):
    def book(amount: int) -> Verdict:
        effects.append(amount)
        if amount < 0:
            raise ModelRetry("Not below zero.")
        return Verdict(amount=amount)

    turns = [call("final_result", amount=-1)], [call("final_result", "c2", amount=3)]
    first, second, _ = await replayed(output_of(agent_of(*turns, output_type=book)))
    assert first == second == Verdict(amount=3)
    assert effects == [-1, 3]


# Approvals


@pytest.mark.parametrize("how", ["flag", "raised", "toolset"])
async def test_approval_waits_through_a_crash_and_the_tool_then_runs_once(how, refund, effects):
    async def careful(ctx: RunContext, order: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return await refund(order)

    options = {
        "flag": {"tools": [Tool(refund, requires_approval=True)]},
        "raised": {"tools": [Tool(careful, name="refund")]},
        "toolset": {"toolsets": [FunctionToolset([refund], id="shop").approval_required()]},
    }
    async with running(output_of(agent_of([call("refund", order="9")], **options[how]))) as rig:
        asked = await rig.question()
        assert asked == ("support/approve refund c1", 'Allow refund(order="9")?')
        await rig.crash()
        assert (await rig.question(), effects) == (asked, [])
        await rig.answer(True)
        assert (await rig.result(), effects) == ("refunded 9", ["9"])


@pytest.mark.parametrize("answer", [False, {"action": "decline"}, {"action": "cancel"}])
async def test_anything_but_a_yes_reaches_the_model_as_a_denial(answer, refund, effects):
    agent = agent_of([call("refund")], tools=[Tool(refund, requires_approval=True)])
    async with running(output_of(agent)) as rig:
        await rig.answer(answer)
        assert "not approved" in await rig.result()
    assert effects == []


async def test_yes_does_not_reach_a_later_call_with_the_same_id(refund, effects):
    agent = agent_of(*[[call("refund")]] * 2, tools=[Tool(refund, requires_approval=True)])
    async with running(output_of(agent)) as rig:
        await rig.answer(True)
        await rig.crash()
        await rig.answer(False)
        assert (await rig.result()).startswith("refunded 7 | This call was not approved")
    assert effects == ["7"]


async def test_long_argument_hides_no_other_from_whoever_approves():
    def send(body: str, to: str) -> None: ...

    turn = [call("send", body="x" * 50_000, to="ada@example.com")]
    async with running(
        output_of(agent_of(turn, tools=[Tool(send, requires_approval=True)]))
    ) as rig:
        _, message = await rig.question()
    assert message.endswith('… (46,002 more characters), to="ada@example.com")?')


# Sub-agents, and several runs


def with_sub_agent(inner, **options):
    async def delegate(ctx: RunContext) -> str:
        return (await inner.run("help", usage=ctx.usage)).output

    return agent_of([call("delegate", "c1"), call("delegate", "c2")], tools=[delegate], **options)


async def test_sub_agents_in_a_repeatable_tool_go_on_where_they_were(refund, effects):
    seen, tools = [], [Tool(refund, requires_approval=True)]
    inner = agent_of([call("refund")], name="clerk", tools=tools, seen=seen)
    async with running(output_of(with_sub_agent(inner, repeatable={"delegate"}))) as rig:
        await rig.answer(True)
        await rig.crash()
        await rig.answer(True)
        assert await rig.result() == "refunded 7 | refunded 7"
        assert "support/tool delegate c2 > clerk/turn 2" in await rig.steps()
    assert (effects, len(seen)) == (["7", "7"], 4)


async def test_usage_of_parallel_sub_agents_is_counted_once_in_every_run():
    agent = with_sub_agent(Agent(scripted()))

    async def work(task):
        return (await agent.run("go")).usage

    first, second, _ = await replayed(work)
    assert first == second == await work(None)
    assert first.requests == 4


def echoing(effects):
    """Its tool's result is the run's prompt."""

    async def echo(ctx: RunContext) -> str:
        effects.append(ctx.prompt)
        return f"{ctx.prompt}{ctx.deps or ''}"

    return agent_of([call("echo")], tools=[echo])


@pytest.mark.parametrize("differ_in", ["prompt", "deps"])
async def test_runs_side_by_side_are_found_again_in_another_order(differ_in, effects):
    agent, orders = echoing(effects), iter(["abc", "cab"])

    async def one(x):
        run = agent.run(x) if differ_in == "prompt" else agent.run("-", deps=x)
        return x, (await run).output[-1]

    async def work(task):
        return dict(await asyncio.gather(*map(one, next(orders))))

    first, second, _ = await replayed(work)
    assert first == second == {"a": "a", "b": "b", "c": "c"}
    assert len(effects) == 3


async def test_same_prompt_twice_is_two_runs(effects):
    agent = echoing(effects)

    async def work(task):
        return [(await agent.run("a")).run_id for _ in range(2)]

    first, second, steps = await replayed(work)
    assert first == second
    assert (len(set(first)), effects, steps[-1]) == (2, ["a", "a"], "support#2/turn 2")


async def test_later_run_may_take_the_history_of_an_earlier_one(effects):
    agent = echoing(effects)

    async def work(task):
        history = (await agent.run("a")).all_messages()
        return (await agent.run("b", message_history=history)).output

    first, second, _ = await replayed(work)
    assert (first, second, effects) == ("a", "a", ["a"])


async def test_next_try_of_a_step_finds_the_run_of_its_first(effects):
    agent, tries = echoing(effects), itertools.count()

    async def flaky() -> str:
        output = (await agent.run("a")).output
        if next(tries) == 0:
            raise OSError
        return output

    async with running(lambda task: task.step("flaky", flaky, retries=1, backoff=0)) as rig:
        assert (await rig.result(), effects) == ("a", ["a"])


async def test_prompt_that_differs_after_a_restart_fails_before_any_tool_runs_again(effects):
    agent = echoing(effects)

    async def work(task):
        await agent.run(f"attempt {task.attempt}")
        await task.ask("End?", bool)

    async with running(work) as rig:
        await rig.question()
        await rig.crash()
        with pytest.raises(TaskFailed, match="'support' is now run with other input"):
            await rig.result()
    assert effects == ["attempt 1"]


# deps


@dataclasses.dataclass
class Deps:
    notes: list
    key: SecretStr | None = None
    client: object = None


async def test_tool_that_changes_deps_fails_the_task():
    def note(ctx: RunContext[Deps]) -> None:
        ctx.deps.notes.append("lost in a replay")

    async with running(output_of(agent_of([call("note")], tools=[note]), deps=Deps([]))) as rig:
        with pytest.raises(TaskFailed, match="deps changed while the tool 'note' ran"):
            await rig.result()


async def test_clients_and_secrets_in_deps_may_change():
    class Client:
        calls = 0

    def use(ctx: RunContext[Deps]) -> str:
        ctx.deps.client.calls += 1
        return "used"

    agent = agent_of([call("use")], tools=[use])

    async def work(task):
        return (await agent.run("go", deps=Deps([], SecretStr(str(task.attempt)), Client()))).output

    assert (await replayed(work))[:2] == ("used", "used")


# What is refused


class Homemade(AbstractToolset):
    id = "homemade"

    def __init__(self, tool):
        self._tools = FunctionToolset([tool])

    async def get_tools(self, ctx):
        return await self._tools.get_tools(ctx)

    async def call_tool(self, *arguments):
        return await self._tools.call_tool(*arguments)


@dataclasses.dataclass
class Adding(AbstractCapability):
    toolset: AbstractToolset

    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, self.toolset])


@pytest.mark.parametrize("name", ["late", "homemade", "added"])
async def test_toolset_that_would_not_be_recorded_is_refused_by_name(name, refund):
    seen, toolset = [], FunctionToolset([refund], id=name)
    of_agent, of_run = {
        "late": ({}, {"toolsets": [toolset]}),
        "homemade": ({"toolsets": [Homemade(refund)]}, {}),
        "added": ({"capabilities": [Adding(toolset)]}, {}),
    }[name]
    agent = agent_of([call("refund")], seen=seen, **of_agent)

    async def work(task):
        with pytest.raises(UserError, match=name):
            await agent.run("go", **of_run)

    async with running(work) as rig:
        await rig.result()
    assert seen == []


async def test_own_toolset_is_recorded_as_the_refusal_advises(refund, effects):
    toolset = DynamicToolset(lambda ctx: Homemade(refund), id="homemade")
    first, second, _ = await replayed(output_of(agent_of([call("refund")], toolsets=[toolset])))
    assert (first, second, effects) == ("refunded 7", "refunded 7", ["7"])


@pytest.mark.parametrize("option", ["model", "cancellation_token"])
async def test_run_option_that_cannot_be_recorded_is_refused(option):
    seen = []
    value = scripted(seen=seen) if option == "model" else CancellationToken()

    async def work(task):
        with pytest.raises(UserError, match=option):
            await agent_of(seen=seen).run("go", **{option: value})

    async with running(work) as rig:
        await rig.result()
    assert seen == []


async def test_run_sync_in_a_thread_is_refused(refund, effects):
    agent = agent_of([call("refund")], tools=[refund])
    async with running(lambda task: task.step("sync", lambda: agent.run_sync("go").output)) as rig:
        with pytest.raises(TaskFailed):
            await rig.result()
        assert "as run_sync does" in str(await rig.board.history(rig.id))
    assert effects == []


def test_repeatable_given_as_one_string_is_refused():
    with pytest.raises(InvalidInput, match="set of tools' names"):
        CallboardDurability(repeatable="search")


# Streaming, and the log


async def test_listener_hears_each_event_once_and_the_text_is_emitted():
    heard = collections.Counter()

    async def words(messages, info):
        for word in "one ", "two":
            yield word

    async def listener(ctx, events):
        async for event in events:
            heard[event.event_kind] += 1

    durability = CallboardDurability(event_stream_handler=listener)
    agent = Agent(FunctionModel(stream_function=words), name="a", capabilities=[durability])

    async def work(task):
        await agent.run("go")
        await task.ask("End?", bool)

    async with running(work) as rig:
        await rig.question()
        await rig.crash()
        await rig.answer(True)
        chunks = [(each.step, each.value) async for each in rig.board.stream(rig.id)]
    assert chunks == [("a/turn 1", "one "), ("a/turn 1", "two")]
    assert (heard["part_start"], heard["part_delta"]) == (1, 1)


async def test_log_grows_in_line_with_the_turns(refund):
    async def size(turns):
        agent = agent_of(*[[call("refund")]] * turns, tools=[refund])
        async with running(output_of(agent, usage_limits=UsageLimits(request_limit=None))) as rig:
            await rig.result()
            return sum(len(json.dumps(each.data)) for each in await rig.board.history(rig.id))

    assert await size(40) < 4 * await size(10)


async def test_rerun_repeats_a_run_with_no_model(tmp_path, refund, effects):
    seen, board = [], Board(tmp_path / "tasks.db")
    agent = agent_of([call("refund")], tools=[Tool(refund, requires_approval=True)], seen=seen)

    @board.task(config=TaskConfig(resume=True))
    async def support() -> str:
        return (await agent.run("go")).output

    async with board:
        task = await board.wait((await board.start(support)).id, until="input_required")
        await board.answer(task.id, dict.fromkeys(task.questions, True))
        await board.result(task)
    assert (await rerun(board, tmp_path / "tasks.db")).result == "refunded 7"
    assert (effects, len(seen)) == (["7"], 2)


@pytest.mark.parametrize("how", ["run_stream", "run_stream_events", "iter"])
async def test_every_way_to_run_asks_for_approval_and_runs_the_tool_once(how, refund, effects):
    tools, durability = [Tool(refund, requires_approval=True)], CallboardDurability()
    agent = Agent(TestModel(), name="support", tools=tools, capabilities=[durability])

    async def work(task):
        async with getattr(agent, how)("go") as run:
            if how == "run_stream":
                output = await run.get_output()
            else:
                last = [each async for each in run][-1]
                output = (run if how == "iter" else last).result.output
        await task.ask("End?", bool)
        return output

    async with running(work) as rig:
        await rig.crash()
        assert effects == []
        await rig.answer(True)
        await rig.crash()
        await rig.answer(True)
        assert "refunded 7" in await rig.result()
    assert effects == ["7"]


async def test_tools_that_are_loaded_late_or_run_elsewhere_are_not_refused(refund, effects):
    shop = Capability(id="shop", description="Refunds.", tools=[refund], defer_loading=True)
    agent = agent_of(
        [ToolCallPart("load_capability", {"id": "shop"})],
        [call("refund")],
        capabilities=[shop],
        tools=[Tool(refund, name="hidden", defer_loading=True)],
    )
    elsewhere = ExternalToolset([ToolDefinition(name="in_the_browser")])
    first, second, _ = await replayed(output_of(agent, toolsets=[elsewhere]))
    assert first == second
    assert effects == ["7"]


async def test_capability_may_be_given_to_one_run(refund, effects):
    agent = Agent(scripted([call("refund")]), name="support", tools=[refund])
    first, second, _ = await replayed(output_of(agent, capabilities=[CallboardDurability()]))
    assert (first, second, effects) == ("refunded 7", "refunded 7", ["7"])


async def test_cancel_during_a_tool_ends_the_task_and_asks_the_model_no_more():
    begun, seen = anyio.Event(), []

    async def slow() -> None:
        begun.set()
        await anyio.sleep_forever()

    async with running(output_of(agent_of([call("slow")], tools=[slow], seen=seen))) as rig:
        await begun.wait()
        await rig.board.cancel(rig.id)
        assert ((await rig.board.wait(rig.id)).status, len(seen)) == ("cancelled", 1)
