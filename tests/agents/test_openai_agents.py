import asyncio
import dataclasses
import json

import agents
import pydantic
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.lifecycle import AgentHooksBase, RunHooksBase
from agents.sandbox import SandboxAgent
from agents.testing import ScriptedModel, assistant_message, function_call

from callboard import InvalidInput, TaskContext, current_task
from callboard.openai_agents import DurableRunner
from callboard.testing import Sandbox, rerun

from .openai_agents_kit import Script, board_for, question_of


@pytest.fixture
def anyio_backend():
    return "asyncio"  # the SDK runs on nothing else


@pytest.fixture
def twice(log):
    """Runs a function to its end, then replays it after a crash. Both must return the same."""

    async def twice(work, *answers):
        returned = []

        async def job(task: TaskContext):
            returned.append(await work())
            await task.ask("Done?", bool, key="done")

        async with Sandbox(board := board_for(log, job)) as sandbox:
            id, twice.questions = (await board.start("job")).id, []
            for answer in answers:
                key, text = await question_of(board, id)
                twice.questions.append(text)
                await board.answer(id, {key: answer})
            assert (await question_of(board, id))[0] == "done"
            await sandbox.restart(crash=True)
            await board.answer(id, {"done": True})
            assert (await board.wait(id)).error is None
            twice.history = await board.history(id)
        first, second = returned
        assert first == second
        return second

    return twice


async def output_of(agent, prompt="Go.", **options):
    return (await DurableRunner.run(agent, prompt, **options)).final_output


def refunding(refunds, **options):
    @function_tool(**options)
    async def refund(order: int, amount: int = 500) -> str:
        refunds.append((order, amount))
        return f"refunded {amount}"

    return refund


class Verdict(pydantic.BaseModel):
    total: int


async def test_outside_a_task_it_is_the_sdks_runner():
    model = Script([("refund", {"order": 1})], "{results}")
    agent = Agent("support", model=model, tools=[refunding([], needs_approval=True)])
    result = await DurableRunner.run(agent, "Go.", repeatable={"refund"})
    assert [each.name for each in result.interruptions] == ["refund"]


async def test_parallel_tools_keep_their_own_results_whichever_ends_first(twice):
    second_ended, calls = asyncio.Event(), []

    @function_tool
    async def price(item: str) -> Verdict:
        calls.append(item)
        await second_ended.wait() if item == "tea" else second_ended.set()
        return Verdict(total=len(item))

    model = Script([("price", {"item": "tea"}), ("price", {"item": "cake"})], "{results}")
    agent = Agent("shop", model=model, tools=[price])
    assert await twice(lambda: output_of(agent)) == "total=3 | total=4"
    assert (calls, len(model.inputs)) == (["tea", "cake"], 2)


async def test_structured_output_and_usage_come_back_in_a_replay(twice):
    helper = Agent("helper", model=Script("fine")).as_tool("helper", "Helps.")
    model = Script([("helper", {"input": "?"})], '{"total": 7}')
    agent = Agent("shop", model=model, tools=[helper], output_type=Verdict)

    async def work():
        result = await DurableRunner.run(agent, "Go.")
        return result.final_output, result.context_wrapper.usage

    verdict, usage = await twice(work)
    assert verdict == Verdict(total=7)
    assert (usage.requests, usage.total_tokens, len(usage.request_usage_entries)) == (3, 45, 3)


async def test_a_call_id_may_be_as_long_as_a_provider_likes(twice):
    model = ScriptedModel(
        [[function_call("refund", {"order": 1}, call_id="c" * 5000)], [assistant_message("done")]]
    )
    agent = Agent("shop", model=model, tools=[refunding([], needs_approval=True)])
    assert await twice(lambda: output_of(agent), True) == "done"


async def test_a_result_with_no_json_form_reaches_the_model_as_its_text(twice):
    class Ticket:
        def __str__(self):
            return "ticket 9"

    tool = function_tool(lambda: Ticket(), name_override="ticket")
    agent = Agent("shop", model=Script([("ticket", {})], "{results}"), tools=[tool])
    assert await twice(lambda: output_of(agent)) == "ticket 9"


async def test_a_tools_error_and_its_timeout_are_told_to_the_model_once(twice):
    calls = []

    @function_tool(failure_error_function=lambda context, error: f"sorry: {error}")
    async def broken():
        calls.append("broken")
        raise OSError("no disk")

    @function_tool(timeout=0.01, timeout_error_function=lambda context, error: "too slow")
    async def slow():
        calls.append("slow")
        await asyncio.Event().wait()

    @function_tool(output_type=Verdict)
    async def typed():
        calls.append("typed")
        raise OSError("no disk")

    model = Script([("broken", {}), ("slow", {}), ("typed", {})], "{results}")
    agent = Agent("shop", model=model, tools=[broken, slow, typed])
    plain = (await agents.Runner.run(agent, "Go.")).final_output
    assert plain.startswith("sorry: no disk | too slow | ")
    assert await twice(lambda: output_of(agent)) == plain
    assert sorted(calls) == sorted(["broken", "slow", "typed"] * 2)


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("repeatable", [set(), {"pay"}])
async def test_a_tool_that_is_cut_short_runs_again_only_if_repeatable(log, repeatable, crash):
    calls = []

    @function_tool
    async def pay():
        calls.append("pay")
        return f"paid {await current_task().ask('How much?', int, key='sum')}"

    agent = Agent("shop", model=Script([("pay", {})], "{results}"), tools=[pay])

    async def job():
        return await output_of(agent, repeatable=repeatable)

    async with Sandbox(board := board_for(log, job)) as sandbox:
        id = (await board.start("job")).id
        await question_of(board, id)
        await sandbox.restart(crash=crash)
        await board.answer(id, {"sum": {"action": "accept", "content": {"value": 3}}})
        said = await board.result(id)
    assert said == "paid 3" if repeatable else "was interrupted" in said
    assert len(calls) == 1 + len(repeatable)


async def test_a_retry_of_the_task_does_not_repeat_an_interrupted_tool(log):
    calls = []

    @function_tool
    async def pay():
        calls.append("pay")
        if len(calls) == 1:
            await current_task().ask("Sure?", bool)

    model = Script([("pay", {})], ValueError("refused"))

    async def job():
        return await output_of(Agent("shop", model=model, tools=[pay]))

    async with Sandbox(board := board_for(log, job)) as sandbox:
        id = (await board.start("job")).id
        await question_of(board, id)
        await sandbox.restart(crash=True)
        assert (await board.wait(id)).status == "failed"
        model.replies = [("pay", {})], "{results}"
        assert "was interrupted" in await board.result((await board.retry(id)).id)
    assert calls == ["pay"]


@pytest.mark.parametrize("config", [{}, {"on_cancel": "unwind"}])
async def test_a_cancel_in_a_tool_is_not_turned_into_text_for_the_model(log, config):
    @function_tool
    async def wait():
        await current_task().ask("Go on?", bool)

    model = Script([("wait", {})], "{results}")

    async def job():
        return await output_of(Agent("shop", model=model, tools=[wait]))

    async with board_for(log, job, **config) as board:
        id = (await board.start("job")).id
        await question_of(board, id)
        await board.cancel(id)
        assert (await board.wait(id)).status == "cancelled"
    assert len(model.inputs) == 1


# Approvals


@pytest.mark.parametrize("answer", [True, False, {"action": "decline"}])
async def test_an_approval_is_a_question_and_only_a_yes_runs_the_tool(twice, answer):
    refund = refunding(refunds := [], needs_approval=True)
    model = Script([("refund", {"order": 1, "amount": 20})], "{results}")
    said = await twice(lambda: output_of(Agent("shop", model=model, tools=[refund])), answer)
    assert twice.questions == ["Allow refund(order=1, amount=20)?"]
    assert said == "refunded 20" if answer is True else "not approved" in said
    assert refunds == [(1, 20)] * (answer is True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"order": 1, "amount": 5},
        {"order": 1, "amount": 900},
        {"order": 1},  # the policy does not see the default
        {"order": 1, "amount": "900"},
        "not json",
    ],
)
async def test_a_policy_asks_whenever_the_sdks_runner_would(twice, arguments):
    async def is_large(context, given, call_id):
        return isinstance(amount := given.get("amount"), int) and amount > 100

    refund = refunding(refunds := [], needs_approval=is_large)
    agent = Agent("shop", model=Script([("refund", arguments)], "{results}"), tools=[refund])
    asks = len((await agents.Runner.run(agent, "Go.")).interruptions)
    assert asks == (arguments != {"order": 1, "amount": 5})
    refunds.clear()
    await twice(lambda: output_of(agent), *[False] * asks)
    assert len(refunds) == 1 - asks


async def test_a_policy_that_changes_its_mind_does_not_run_a_denied_call(twice):
    verdicts = iter([True])

    async def policy(context, given, call_id):
        return next(verdicts, False)

    refund = refunding(refunds := [], needs_approval=policy)
    model = Script([("refund", {"order": 1, "amount": 5})], "{results}")
    await twice(lambda: output_of(Agent("shop", model=model, tools=[refund])), False)
    assert refunds == []


async def test_approvals_inside_an_agent_as_a_tool_are_asked(twice):
    refund = refunding(refunds := [], needs_approval=True)
    calls = [("refund", {"order": 1})], [("refund", {"order": 2})]
    clerk = Agent("clerk", model=Script(*calls, "{results}"), tools=[refund])
    model = Script([("clerk", {"input": "?"})], "{results}")
    agent = Agent("shop", model=model, tools=[clerk.as_tool("clerk", "Refunds.")])
    said = await twice(lambda: output_of(agent), False, True)
    assert twice.questions == ["Allow refund(order=1)?", "Allow refund(order=2)?"]
    assert said.endswith("did not run. | refunded 500")
    assert refunds == [(2, 500)]


# Handoffs, guardrails, hooks and the context


@dataclasses.dataclass
class Cart:
    client: object
    items: list = dataclasses.field(default_factory=list)
    notes: dict = dataclasses.field(default_factory=lambda: {"old": 1})
    tags: set = dataclasses.field(default_factory=set)
    verdict: Verdict | None = None


async def test_a_handoff_runs_its_callback_once_and_the_result_names_the_real_agent(twice):
    handed, refunds = [], []
    model = Script([("transfer_to_billing", {})], [("refund", {"order": 1})], "billed")
    billing = Agent("billing", model=model, tools=[refunding(refunds)])
    triage = Agent("triage", model=model, handoffs=[handoff(billing, on_handoff=handed.append)])
    billing.handoffs.append(triage)

    async def work():
        result = await DurableRunner.run(triage, "Go.")
        assert result.last_agent is billing
        assert result.new_items[0].agent is triage
        return result.final_output, result.to_input_list()

    assert (await twice(work))[0] == "billed"
    assert (len(handed), len(refunds)) == (1, 1)


async def test_guardrails_hooks_and_switches_run_once(twice):
    ran = []

    def passes(name):
        return lambda *args: ran.append(name) or GuardrailFunctionOutput(Verdict(total=1), False)

    def allows(name):
        return lambda data: ran.append(name) or agents.ToolGuardrailFunctionOutput.allow()

    class Hooks(RunHooks):
        async def on_tool_end(self, context, seen, tool, result):
            ran.append(f"hook {seen is agent} {result}")

    refund = refunding(
        [],
        is_enabled=lambda *args: not ran.count("run's output"),
        tool_input_guardrails=[agents.ToolInputGuardrail(allows("tool's input"))],
        tool_output_guardrails=[agents.ToolOutputGuardrail(allows("tool's output"))],
    )
    agent = Agent(
        "shop",
        model=Script([("refund", {"order": 1})], "{results}"),
        tools=[refund],
        input_guardrails=[agents.InputGuardrail(passes("input"))],
    )
    config = RunConfig(output_guardrails=[agents.OutputGuardrail(passes("run's output"))])

    async def work():
        result = await DurableRunner.run(agent, "Go.", hooks=Hooks(), run_config=config)
        return result.input_guardrail_results[0].output.output_info

    assert await twice(work) == Verdict(total=1)
    hook = "hook True refunded 500"
    assert ran == ["input", "tool's input", "tool's output", hook, "run's output"]


async def test_a_tripwire_that_beats_the_model_trips_again_in_a_replay(twice):
    asked, verdicts = asyncio.Event(), iter([True])

    class Slow(Script):
        async def get_response(self, *args, **kwargs):
            asked.set()
            await asyncio.Event().wait()

    @agents.input_guardrail
    async def rude(context, agent, input):
        await asked.wait()
        return GuardrailFunctionOutput("rude", next(verdicts))

    async def work():
        with pytest.raises(agents.InputGuardrailTripwireTriggered) as tripped:
            await output_of(Agent("shop", model=Slow(), input_guardrails=[rude]))
        return tripped.value.guardrail_result.output.output_info

    assert await twice(work) == "rude"


async def test_what_tools_change_in_the_context_is_there_after_a_restart(twice):
    client = object()

    @function_tool
    def add(context: RunContextWrapper[Cart], item: str):
        context.context.items.append(item)
        context.context.tags.add(item[0])

    @function_tool
    async def close(context: RunContextWrapper[Cart]):
        cart = context.context
        cart.items.remove("tea")
        cart.notes["new"] = cart.notes.pop("old") + 1
        cart.verdict = Verdict(total=len(cart.items))

    adds = [[("add", {"item": item})] for item in ("tea", "cake", "jam")]
    agent = Agent("shop", model=Script(*adds, [("close", {})], "done"), tools=[add, close])

    async def work():
        await output_of(agent, context=(cart := Cart(client)))
        return cart

    expected = Cart(client, ["cake", "jam"], {"new": 2}, {"t", "c", "j"}, Verdict(total=2))
    assert await twice(work) == expected


async def test_a_sub_agents_replay_does_not_undo_a_later_change_to_the_context(log):
    inner_set = asyncio.Event()

    @function_tool
    async def first(context: RunContextWrapper[dict]):
        context.context["by"] = "first"

    @function_tool(needs_approval=True)
    async def pause():
        pass

    @function_tool
    async def delegate(context: RunContextWrapper[dict]):
        model = Script([("first", {})], [("pause", {})], "")
        clerk = Agent("clerk", model=model, tools=[first, pause])
        await output_of(clerk, context=context.context)

    @function_tool
    async def second(context: RunContextWrapper[dict]):
        await inner_set.wait()
        context.context["by"] = "second"

    async def job():
        model = Script([("delegate", {}), ("second", {})], "")
        agent = Agent("shop", model=model, tools=[delegate, second])
        await output_of(agent, context=(context := {}), repeatable={"delegate"})
        return context

    async with Sandbox(board := board_for(log, job)) as sandbox:
        id = (await board.start("job")).id
        key, _ = await question_of(board, id)
        inner_set.set()
        await sandbox.restart(crash=True)
        await board.answer(id, {key: True})
        assert await board.result(id) == {"by": "second"}


async def test_a_change_to_the_context_that_cannot_be_kept_fails_the_task(log):
    @function_tool
    async def connect(context: RunContextWrapper[Cart]):
        context.context.client = object()

    async def job():
        agent = Agent("shop", model=Script([("connect", {})], ""), tools=[connect])
        await output_of(agent, context=Cart(None))

    async with board_for(log, job) as board:
        task = await board.wait((await board.start("job")).id)
    assert "tool connect" in task.error.message


async def test_every_hook_runs_once_and_sees_the_applications_own_agents(twice):
    seen = []

    def hooks(kind):
        def hook(name):
            async def method(self, context, *args, **named):
                given = [each for each in (*args, *named.values()) if isinstance(each, Agent)]
                seen.append((name, [each is triage or each is billing for each in given]))

            return method

        return type(
            "Hooks", (kind,), {name: hook(name) for name in dir(kind) if name[:3] == "on_"}
        )()

    def instructions(context, agent):
        assert agent is billing

    model = Script([("transfer_to_billing", {})], [("refund", {"order": 1})], "billed")
    common = {"model": model, "hooks": hooks(AgentHooksBase)}
    billing = Agent("billing", instructions=instructions, tools=[refunding([])], **common)
    triage = Agent("triage", handoffs=[billing], **common)
    await agents.Runner.run(triage, "Go.", hooks=hooks(RunHooksBase))
    plain, seen[:] = sorted(seen), []
    await twice(lambda: output_of(triage, hooks=hooks(RunHooksBase)))
    assert sorted(seen) == plain


async def test_a_tool_that_a_hook_takes_away_in_mid_run_does_not_run(log):
    class Hooks(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            agent.tools.clear()

    model = Script(*[[("refund", {"order": 1})]] * 2, "")
    agent = Agent("shop", model=model, tools=[refunding(refunds := [])])

    async def job():
        with pytest.raises(InvalidInput, match="change to the agent 'shop'"):
            await output_of(agent, hooks=Hooks())

    async with board_for(log, job) as board:
        await board.result(await board.start("job"))
    assert len(refunds) == 1


# Several runs


async def test_runs_side_by_side_find_their_own_records_in_any_order(twice):
    refunds, prompts = [], ["a", "b", "a"]

    class Echo(Script):
        async def get_response(self, system_instructions, input, *args, **kwargs):
            self.replies = (
                [("refund", {"order": 1, "amount": ord(input[0]["content"])})],
                "{results}",
            )
            return await super().get_response(system_instructions, input)

    agent = Agent("shop", model=Echo(), tools=[refunding(refunds)])

    async def work():
        prompts.append(prompts.pop(0))
        said = await asyncio.gather(*(output_of(agent, each) for each in prompts))
        return sorted(zip(prompts, said, strict=True))

    assert await twice(work) == [("a", "refunded 97"), ("a", "refunded 97"), ("b", "refunded 98")]
    assert len(refunds) == 3


async def test_a_session_gets_each_item_once_and_a_replay_reads_what_the_first_run_did(twice):
    session, refund = SQLiteSession("chat"), refunding([], needs_approval=True)
    agent = Agent("shop", model=Script([("refund", {"order": 1})], "done"), tools=[refund])

    async def work():
        await output_of(agent, "one", session=session)
        return (await DurableRunner.run(agent, "two", session=session)).to_input_list()

    items = await twice(work, True, True)
    assert len(items) == 8
    assert await session.get_items() == items
    session.close()


@pytest.mark.parametrize("with_session", [False, True])
async def test_the_log_grows_in_line_with_the_turns(twice, with_session):
    @function_tool
    async def note(context: RunContextWrapper[list]):
        context.context.append("n" * 500)
        return "r" * 500

    async def size_after(turns):
        session = SQLiteSession("chat")
        agent = Agent("shop", model=Script(*[[("note", {})]] * turns, "done"), tools=[note])
        chat = Agent("chat", model=Script("s" * 500))

        async def work():
            if not with_session:
                await output_of(agent, context=[], max_turns=None)
            for _ in range(turns * with_session):
                await output_of(chat, session=session)

        await twice(work)
        session.close()
        return len(json.dumps([each.data for each in twice.history], default=str))

    assert await size_after(20) < 4.4 * await size_after(5)


async def test_rerun_needs_neither_a_model_nor_a_key(log, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    refund = refunding(refunds := [], needs_approval=True)
    agent = Agent("shop", model=Script([("refund", {"order": 1})], "{results}"), tools=[refund])

    async def job():
        return await output_of(agent)

    async with board_for(log, job) as board:
        id = (await board.start("job")).id
        await board.answer(id, {(await question_of(board, id))[0]: True})
        await board.wait(id)
    agent.model = "gpt-5"
    assert (await rerun(board, log)).result == "refunded 500"
    assert len(refunds) == 1


# Refusals


PERSISTENT = {"experimental": {"persistent": {"deadline": "24h"}}}


def hosted_mcp(**options):
    config = {"type": "mcp", "server_label": "bank", "server_url": "http://127.0.0.1/mcp"}
    return agents.HostedMCPTool(config, **options)


class Own(agents.InputGuardrail):
    async def run(self, *args):
        raise AssertionError


async def anywhere(context, arguments):
    raise AssertionError


@pytest.mark.parametrize(
    ("named", "fields", "options"),
    [
        ("LocalShellTool 'local_shell'", {"tools": [agents.LocalShellTool(print)]}, {}),
        ("ShellTool 'shell'", {"tools": [agents.ShellTool(print)]}, {}),
        ("CustomTool 'raw'", {"tools": [agents.CustomTool("raw", "", print)]}, {}),
        ("HostedMCPTool 'bank'", {"tools": [hosted_mcp()]}, {}),
        (
            "on_approval",
            {"tools": [hosted_mcp(on_approval_request=print)]},
            {"repeatable": {"bank"}},
        ),
        ("'sub' comes from", {"tools": [Agent("a").as_tool("sub", "")]}, {"repeatable": {"sub"}}),
        ("handoff 'go'", {"handoffs": [agents.Handoff("go", "", {}, anywhere, "far")]}, {}),
        ("SandboxAgent 'box'", {"handoffs": [handoff(SandboxAgent("box"))]}, {}),
        ("Own.run", {"input_guardrails": [Own(print)]}, {}),
        ("Persistent", {"model_settings": {"reasoning": PERSISTENT}}, {}),
        ("conversation_id", {}, {"conversation_id": "conv_1"}),
        ("input_queue", {}, {"run_config": {"input_queue": agents.RunInputQueue()}}),
        ("set of tools' names", {}, {"repeatable": "search"}),
    ],
)
async def test_what_cannot_be_made_durable_is_refused_by_name_before_the_run(
    twice, named, fields, options
):
    model = Script("never")

    async def work():
        with pytest.raises(InvalidInput, match=named):
            await output_of(Agent("shop", model=model, **fields), **options)

    await twice(work)
    assert model.inputs == []
