"""What the tests of `callboard.openai_agents` share. Importing it turns the SDK's tracing off."""

import itertools

from agents import Model, ModelResponse, Usage, set_tracing_disabled
from agents.testing import assistant_message, function_call

from callboard import Board, TaskConfig

set_tracing_disabled(True)


class Script(Model):
    """Its replies are text or calls. The input alone says which is next, as a restart needs.

    A call is `(name, arguments)`, and `{results}` in a text stands for the tools' results so far.
    """

    def __init__(self, *replies, saw=None):
        self.replies = replies
        self.inputs = []
        self.saw = saw or self.inputs.append

    async def get_response(self, system_instructions, input, *args, **kwargs):
        self.saw(input)
        mine = list(itertools.takewhile(lambda item: item.get("role") != "user", input[::-1]))
        results = [item for item in mine[::-1] if item.get("type") == "function_call_output"]
        turn = len({item["call_id"].split(".")[0] for item in results})
        reply = self.replies[turn]
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            said = " | ".join(str(item["output"]) for item in results)
            output = [assistant_message(reply.replace("{results}", said))]
        else:
            output = [
                function_call(name, arguments, call_id=f"c{turn}.{n}.{len(input) - len(mine)}")
                for n, (name, arguments) in enumerate(reply)
            ]
        usage = Usage(requests=1, input_tokens=10, output_tokens=5, total_tokens=15)
        return ModelResponse(output, usage, None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


def board_for(log, handler, **config):
    board = Board(log, shutdown_grace=0)
    board.task(name="job", config=TaskConfig(resume=True, **config))(handler)
    return board


async def question_of(board, id):
    """The key and the text of the task's open question."""
    task = await board.wait(id, until="input_required")
    assert task.status == "input_required", task.error
    [(key, request)] = task.questions.items()
    return key, request["params"]["message"]
