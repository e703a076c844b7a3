"""No worker imports this by itself."""

from django.tasks import task


@task
def weigh():
    return 3
