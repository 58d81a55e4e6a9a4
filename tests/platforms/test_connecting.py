"""Which connections go through a proxy."""

import pytest

from laneway.platforms.connecting import proxy_for


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("https://chat.example/api/", True),
        ("https://bots.inside.example:8443/", False),
        ("http://chat.example/api/", False),
    ],
)
def test_the_proxy_is_for_https_outside_no_proxy(url, proxied, monkeypatch):
    proxy = "http://proxy.example:3128"
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", ".inside.example")
    assert proxy_for(url) == (proxy if proxied else None)
