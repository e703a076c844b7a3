"""The log is in the site's database, so an order and its task commit together."""

import os

from .settings import *  # noqa: F403
from .settings import TASKS

# Both take the host, the user and the password from libpq's variables.
NAME = os.environ.get("PGDATABASE", "shop")
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": NAME}}
TASKS["default"]["OPTIONS"]["log"] = f"postgresql:///{NAME}?lease=3"
