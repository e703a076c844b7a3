"""Users' values on their way into the log and back. The rest of Callboard imports from here."""

from .annotations import Converter, awaited, converter, hint_of, is_async, mentions, problems_in
from .codec import Stored, to_json
from .exceptions import dump_error, load_error, shown_error
from .forms import Rejected, as_response, form_for
from .messages import Receiver, dump_message
from .parameters import Parameters
from .plain import canonical, from_json, meta_to_json, storable, to_message, to_name
from .questions import (
    Refused,
    Unaskable,
    check_requests,
    check_response,
    kind_of,
    refusal_in,
    schema_misfit,
    secret_fields,
    spellings,
)
from .returns import Returns
from .secrets import masked, secrets_in, with_secret_keys, without_inputs

__all__ = [
    "Converter",
    "Parameters",
    "Receiver",
    "Refused",
    "Rejected",
    "Returns",
    "Stored",
    "Unaskable",
    "as_response",
    "awaited",
    "canonical",
    "check_requests",
    "check_response",
    "converter",
    "dump_error",
    "dump_message",
    "form_for",
    "from_json",
    "hint_of",
    "is_async",
    "kind_of",
    "load_error",
    "masked",
    "mentions",
    "meta_to_json",
    "problems_in",
    "refusal_in",
    "schema_misfit",
    "secret_fields",
    "secrets_in",
    "shown_error",
    "spellings",
    "storable",
    "to_json",
    "to_message",
    "to_name",
    "with_secret_keys",
    "without_inputs",
]
