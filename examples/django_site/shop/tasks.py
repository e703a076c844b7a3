from django.db.models import F
from django.tasks import task

from callboard import current_task

from .models import Order


@task
def ship(order_id):
    """After a restart, it goes on from the last step that it had finished."""
    run, order = current_task().blocking, Order.objects.filter(id=order_id)
    run.step("charge", lambda: order.update(charges=F("charges") + 1))
    run.sleep("time to change one's mind", 2)
    run.step("ship", lambda: order.update(shipped=True))
    return order.values("item", "charges", "shipped").get()
