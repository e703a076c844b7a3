"""The question that parked tasks ask, and its answer."""

QUESTIONS = {
    "go": {
        "method": "elicitation/create",
        "params": {
            "mode": "form",
            "message": "Go on?",
            "requestedSchema": {
                "type": "object",
                "properties": {"value": {"type": "boolean"}},
                "required": ["value"],
            },
        },
    }
}
ANSWERS = {"go": {"action": "accept", "content": {"value": True}}}
