from tests.examples.web import Site
from tests.processes.events import kinds, query
from tests.processes.process import eventually


def test_orders_are_shipped_or_refunded_through_a_crash(own, tmp_path):
    site, log = Site(own, tmp_path, "uvicorn", "order_webhook:app"), tmp_path / "orders.db"
    uvicorn, post = site.start(), site.http.post

    def pay(order, event):
        return post("/webhook", json={"event": event, "order": order, "charge": "ch_1"}).status_code

    def ended(order):
        eventually(lambda: site.http.get(f"/orders/{order}").json()["status"] != "working")
        return site.http.get(f"/orders/{order}").json()

    a, b = (post("/orders", json={"order": order, "cents": 250}).json()["id"] for order in "AB")
    assert post("/orders/A/packed").status_code == 202  # before the order waits for it
    assert [pay("B", "evt_1"), pay("B", "evt_1"), pay("C", "evt_2")] == [204, 204, 404]
    eventually(lambda: "received" in kinds(log, b))
    uvicorn.kill()

    uvicorn = site.start()
    assert pay("A", "evt_3") == 204
    assert ended("A")["result"] == "shipped A"
    assert [pay("A", "evt_3"), pay("A", "evt_4")] == [204, 409]
    post("/orders/B/cancel")
    assert ended("B")["status"] == "cancelled"
    assert kinds(log, b).count("sent") == 1
    steps = "SELECT task, data ->> 'result' FROM events WHERE kind = 'step_recorded' ORDER BY task"
    assert query(log, steps) == [(a, "shipped A"), (b, "refunded 250 cents of ch_1")]
    assert "Traceback" not in uvicorn.stderr
