"""Users' values on their way into the log and back. The rest of Callboard imports from here."""

from .annotations import awaited, hint_of, is_async, mentions
from .codec import Receiver, Stored, dump_message, shown_types, to_json
from .exceptions import dump_error, load_error, shown_error
from .forms import Rejected, as_response, form_for
from .parameters import Parameters
from .questions import (
    Refused,
    Unaskable,
    check_requests,
    check_response,
    kind_of,
    refusal_in,
    schema_problem,
    secret_fields,
    spellings,
)
from .reading import Converter, canonical, converter, from_json
from .returns import Returns
from .secrets import MASK, masked, secrets_in, with_secret_keys, without_inputs
from .text import problems_in, storable, to_message, to_name
from .writing import meta_to_json

__all__ = [
    "MASK",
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
    "schema_problem",
    "secret_fields",
    "secrets_in",
    "shown_error",
    "shown_types",
    "spellings",
    "storable",
    "to_json",
    "to_message",
    "to_name",
    "with_secret_keys",
    "without_inputs",
]
