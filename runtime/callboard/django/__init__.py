"""A backend for Django's `django.tasks`. It uses only Callboard's public names."""

try:
    import django.tasks  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "callboard.django needs Django 6 or newer, on Python 3.12 or newer."
        " To use it, run: pip install 'callboard[django]'",
        name="django",
    ) from error

from ._backend import Backend

__all__ = ["Backend"]
