from django.db import transaction
from django.http import Http404, JsonResponse
from django.tasks.exceptions import TaskResultDoesNotExist
from django.urls import path
from django.views.decorators.http import require_POST

from .models import Order
from .tasks import ship


@require_POST
def place_order(request):
    with transaction.atomic():
        order = Order.objects.create(item=request.POST.get("item", "kettle"))
        result = ship.enqueue(order.id)
    return JsonResponse({"id": result.id}, status=202)


async def show_result(request, id):
    try:
        result = await ship.aget_result(id)
    except TaskResultDoesNotExist:
        raise Http404 from None
    order = result.return_value if result.status == "SUCCESSFUL" else None
    return JsonResponse({"status": result.status, "attempts": result.attempts, "order": order})


urlpatterns = [path("orders", place_order), path("results/<id>", show_result)]
