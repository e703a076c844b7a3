"""The entry in `INSTALLED_APPS`, which adds the worker's command and no table."""

from django.apps import AppConfig


class CallboardConfig(AppConfig):
    name = "callboard.django"
    label = "callboard"
