"""Users' values on their way into the log and back. The rest of Callboard imports from here."""

from .annotations import Converter, awaited, converter, hint_of, is_async, mentions
from .forms import Rejected, form_for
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

__all__ = [
    "Converter",
    "Refused",
    "Rejected",
    "Unaskable",
    "awaited",
    "canonical",
    "check_requests",
    "check_response",
    "converter",
    "form_for",
    "from_json",
    "hint_of",
    "is_async",
    "kind_of",
    "mentions",
    "meta_to_json",
    "refusal_in",
    "schema_misfit",
    "spellings",
    "storable",
    "to_json",
    "to_message",
    "to_name",
]
