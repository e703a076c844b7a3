import json

from tests.examples.web import Site


def events(site, id, last):
    """As a browser's EventSource reads them."""
    headers = {"Last-Event-ID": last} if last else {}
    with site.http.stream("GET", f"/runs/{id}/events", headers=headers) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        event = {}
        for line in response.iter_lines():
            if line:
                field, _, value = line.partition(": ")
                event[field] = value
            elif "data" in event:
                yield event
                event = {}


def test_tokens_resume_from_the_last_event_through_a_crash(own, tmp_path):
    site, seen = Site(own, tmp_path, "uvicorn", "agent_stream:app"), []
    uvicorn = site.start()
    id = site.http.post("/runs", json={"prompt": "Why?"}).json()["id"]
    for event in events(site, id, None):
        seen.append(event)
        if json.loads(event["data"])["step"] == "turn 2":
            uvicorn.kill()
            break

    uvicorn = site.start()
    *rest, end = events(site, id, seen[-1]["id"])
    assert (end["event"], end["data"]) == ("end", '"completed"')
    seen += rest
    assert [int(event["id"]) for event in seen] == list(range(1, len(seen) + 1))
    runs = {}
    for chunk in (json.loads(event["data"]) for event in seen):
        run = chunk["step"], chunk["attempt"]
        runs[run] = runs.get(run, "") + chunk["value"]
    assert list(runs) == [("turn 1", 1), ("turn 2", 1), ("turn 2", 2), ("turn 3", 2)]
    assert runs["turn 2", 2].startswith(runs["turn 2", 1])
    assert (runs["turn 1", 1], runs["turn 3", 2]) == ("You asked: Why? ", "Answer: it depends. ")

    assert site.http.get("/runs/nothing/events").status_code == 404
    assert site.http.get(f"/runs/{id}/events", headers={"Last-Event-ID": "x"}).status_code == 422
    assert "Traceback" not in uvicorn.stderr
