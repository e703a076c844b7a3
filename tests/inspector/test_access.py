import socket

import pytest

from callboard._debug.inspector.access import Access


def test_every_address_needs_the_token(night, client_of):
    log, ids = night
    client, task = client_of(log), ids["deploy"]
    token = client.base_url.path.strip("/")
    for path in ("", f"tasks/{task}", f"tasks/{task}/export", "static/inspector.css"):
        assert client.get(path).status_code == 200
        for wrong in (
            "",
            f"{token[:-1]}/",
            f"{token}x/",
            f"{token.swapcase()}/",
            "é/",
            f"x/{token}/",
        ):
            response = client.get(f"http://127.0.0.1:8000/{wrong}{path}")
            assert response.status_code == 403
            assert "Open the URL that `callboard ui` printed" in response.text
            assert token not in response.text


def test_each_run_has_a_new_long_token():
    first, second = Access("127.0.0.1"), Access("127.0.0.1")
    assert first.token != second.token
    assert len(first.token) >= 22  # 128 bits


def test_a_foreign_host_header_is_refused_even_with_the_token(night, client_of):
    response = client_of(night[0]).get("", headers={"Host": "rebound.example:8000"})
    assert response.status_code == 421
    assert "deploy" not in response.text


@pytest.mark.parametrize(
    ("listening", "header", "known"),
    [
        ("127.0.0.1", "127.0.0.1:8000", True),
        ("127.0.0.1", "LOCALHOST:9", True),
        ("127.0.0.1", "[::1]:8000", True),
        ("127.0.0.1", "", False),
        ("127.0.0.1", "192.0.2.1", False),
        ("127.0.0.1", "localhost.example", False),
        ("127.0.0.1", "127.0.0.1.example", False),
        ("127.0.0.1", "localhost:80@site.example", False),
        ("127.0.0.1", "localhost/x", False),
        ("Ops.example", "ops.example:8000", True),
        ("ops.example", "other.example:8000", False),
        ("0.0.0.0", "192.0.2.1:8000", True),
        ("0.0.0.0", "rebound.example", False),
    ],
)
def test_which_host_headers_are_known(listening, header, known):
    assert Access(listening).knows_host(header) is known


@pytest.mark.parametrize(
    ("host", "shown"), [("::1", "[::1]"), ("localhost", "localhost"), ("0.0.0.0", "build-7")]
)
def test_the_printed_url_passes_the_guard(host, shown, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "build-7")
    access = Access(host)
    assert access.url(80) == f"http://{shown}:80/{access.token}/"
    assert access.knows_host(f"{shown}:80")


def test_only_reads_are_allowed(night, client_of):
    log, ids = night
    client = client_of(log)
    assert client.head("").status_code == 200
    for method in ("POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
        response = client.request(method, f"tasks/{ids['asking']}")
        assert (response.status_code, response.text) == (405, "The inspector is read-only.\n")


def test_every_response_has_a_strict_policy_and_leaks_no_token(night, client_of):
    client = client_of(night[0])
    for path in ("", "nowhere", "?status=x", "static/icon.svg", "http://127.0.0.1:8000/"):
        headers = client.get(path).headers
        policy = dict(part.split(" ", 1) for part in headers["content-security-policy"].split("; "))
        assert set(policy.values()) == {"'none'", "'self'"}
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert headers["referrer-policy"] == "strict-origin"  # which has no path
        assert headers["cache-control"] == "no-store"
        assert headers["x-content-type-options"] == "nosniff"
        assert "set-cookie" not in headers


def test_only_the_static_folder_is_served(night, client_of):
    assert client_of(night[0]).get("static/%2e%2e/access.py").status_code == 404
