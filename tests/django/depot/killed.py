"""`python -m tests.django.depot.killed ROUNDS`"""

import sys

import django
from django.db import transaction

from tests.postgres.processes.killing import kill_at_random


def place_orders(pause):
    from .models import Parcel
    from .tasks import pack

    while True:
        with transaction.atomic():
            parcel = Parcel.objects.create()
            pause()
            pack.enqueue(parcel.id)
            pause()


django.setup()
kill_at_random(int(sys.argv[1]), place_orders)
