"""A Django site whose orders are shipped by a task. In this folder:

    pip install 'callboard[django,postgres]' gunicorn
    python manage.py migrate --run-syncdb
    python manage.py callboard_worker &
    gunicorn shop.wsgi        # or: uvicorn shop.asgi:application
    curl -d item=kettle localhost:8000/orders
    curl localhost:8000/results/ID

For PostgreSQL, first export DJANGO_SETTINGS_MODULE=shop.settings_postgres, and PGHOST and the like.
"""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
    execute_from_command_line()
