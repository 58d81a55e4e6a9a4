from ipaddress import ip_address

import pytest

from laneway.domain.hosts import Host, grantable, may_lead_to

PUBLIC = "93.184.216.34"
PRIVATE = ("127.0.0.1", "::1", "0.0.0.0", "::", "10.1.2.3", "192.168.0.1", "100.64.0.1", "fd12::1")
DISGUISED = ("::ffff:127.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "224.0.0.1")
METADATA = ("169.254.169.254", "::ffff:169.254.169.254", "168.63.129.16", "fd00:ec2::254")


@pytest.mark.parametrize(
    ("pattern", "wanted", "opens"),
    [
        ("Docs.Example.com.", "docs.example.com:443", True),
        ("docs.example.com", "docs.example.com:80", True),
        ("docs.example.com", "docs.example.com:22", False),
        ("docs.example.com", "a.docs.example.com:443", False),
        ("docs.example.com:22", "docs.example.com:443", False),
        ("*.example.org", "a.b.example.org:443", True),
        ("*.example.org", "example.org:443", False),
        ("*.example.org", "badexample.org:443", False),
        ("*", "example.org:22", True),
        ("*:443", "example.org:22", False),
        ("[2001:DB8:0::1]:8080", "[2001:db8::1]:8080", True),
    ],
)
def test_what_a_pattern_opens(pattern, wanted, opens):
    assert Host.parse(pattern).opens(Host.parse(wanted)) == opens


@pytest.mark.parametrize(
    "text",
    ["", "https://a.com", "a.com/x", "a b", "a.*.com", "*a.com", "a:0", "a:65536", "a..b", "a\n"],
)
def test_anything_else_is_no_host(text):
    with pytest.raises(ValueError, match="a host is written as"):
        Host.parse(text)


def test_a_chat_can_open_only_particular_public_hosts():
    assert grantable("Docs.example.com:443") == "docs.example.com"
    assert grantable("*.example.org:8443") == "*.example.org:8443"
    for text in ("*", "*.com", "localhost:5432", "10.0.0.1", "[::1]:80", "169.254.169.254"):
        with pytest.raises(ValueError, match="config's `hosts`"):
            grantable(text)


def leads(name, address, *listed, own=()):
    listed, own = list(map(Host.parse, listed)), list(map(ip_address, own))
    return may_lead_to(Host(name, 443), ip_address(address), listed, own)


@pytest.mark.parametrize("listed", ["*", "*.example.org", "a.example.org:22", "b.example.org"])
def test_a_name_that_is_not_listed_in_full_leads_to_public_addresses_alone(listed):
    assert leads("a.example.org", PUBLIC, listed)
    assert not leads("a.example.org", PUBLIC, listed, own=[PUBLIC])
    for address in (*PRIVATE, *DISGUISED, *METADATA):
        assert not leads("a.example.org", address, listed), address


def test_a_listed_name_leads_anywhere_but_to_a_metadata_service():
    for address in (PUBLIC, *PRIVATE):
        assert leads("git.corp", address, "git.corp"), address
    for address in METADATA:
        assert not leads("git.corp", address, "git.corp"), address
    assert leads(METADATA[0], METADATA[0], METADATA[0])
