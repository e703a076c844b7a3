"""Questions and answers in MCP's shapes, for every test."""


def form(message="Go on?", **fields):
    """A question with one required field for each keyword, whose value is its JSON type."""
    fields = fields or {"value": "boolean"}
    schema = {
        "type": "object",
        "properties": {name: {"type": kind} for name, kind in fields.items()},
        "required": list(fields),
    }
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def accept(*value, **content):
    """The answer that accepts a form: its fields by keyword, or its one `value`, by default yes."""
    content = content or {"value": value[0] if value else True}
    return {"action": "accept", "content": content}
