"""Users' values on their way into the log and back. The rest of Callboard imports from here."""

from .annotations import Converter, awaited, converter, hint_of, is_async, mentions
from .codec import Stored
from .exceptions import dump_error, lacking_from, load_error
from .forms import Rejected, as_response, form_for
from .parameters import Parameters
from .plain import canonical, from_json, meta_to_json, storable, to_json, to_message, to_name
from .questions import (
    Refused,
    Unaskable,
    check_requests,
    check_response,
    kind_of,
    refusal_in,
    schema_misfit,
    spellings,
)
from .returns import Returns
from .secrets import masked, secrets_in, secrets_of

__all__ = [
    "Converter",
    "Parameters",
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
    "form_for",
    "from_json",
    "hint_of",
    "is_async",
    "kind_of",
    "lacking_from",
    "load_error",
    "masked",
    "mentions",
    "meta_to_json",
    "refusal_in",
    "schema_misfit",
    "secrets_in",
    "secrets_of",
    "spellings",
    "storable",
    "to_json",
    "to_message",
    "to_name",
]
