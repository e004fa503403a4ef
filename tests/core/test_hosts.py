import contextlib
import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.errors import UsageError
from sandtower.core.hosts import join_host, matches, normal_host, parse_pattern, split_host


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        (" Example.COM. ", "example.com"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("faß.example", "xn--fa-hia.example"),
        ("my_service:08080", "my_service:8080"),
        ("127.0.0.1:8000", "127.0.0.1:8000"),
        ("0:0::1", "[::1]"),
        ("[2001:DB8::1]:443", "[2001:db8::1]:443"),
        ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
    ],
)
def test_patterns_have_one_normal_form(text, normal):
    assert str(parse_pattern(text)) == normal


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("https://user:hunter2@api.example.com:8443/v1", "Write just api.example.com:8443"),
        ("example.com/simple", "Write just example.com"),
        ("10.0.0.0/8", "range of addresses"),
        ("*", "not followed by a domain"),
        ("api.*.example.com", "not followed by a domain"),
        ("*.127.0.0.1", "wildcard before an address"),
        ("8000", "0.0.31.64"),
        ("010.0.0.1", "8.0.0.1"),
        ("example.com:0", "1 to 65535"),
        ("example.com:65536", "1 to 65535"),
        ("example.com:https", "1 to 65535"),
        ("", "not a host"),
        ("a.example.com,b.example.com", "not a host"),
        ("a..example.com", "not a host"),
        ("256.0.0.1", "not a host"),
        ("[fe80::1%eth0]", "not a host"),
        ("a\x1b[2J.example.com", "<U+001B>"),
    ],
)
def test_a_bad_pattern_is_told_what_to_write(text, advice):
    with pytest.raises(UsageError) as error:
        parse_pattern(text)
    assert advice in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "host", "port", "covered"),
    [
        ("example.com", "EXAMPLE.com.", 443, True),
        ("example.com", "example.com", 80, True),
        ("example.com", "example.com", 22, False),
        ("example.com", "www.example.com", 443, False),
        ("example.com:8443", "example.com", 8443, True),
        ("example.com:8443", "example.com", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com", "a.example.com.example.net", 443, False),
        ("*.example.com", "example.net/.example.com", 443, False),
        ("127.0.0.1:8000", "localhost", 8000, False),
    ],
)
def test_what_a_pattern_covers(pattern, host, port, covered):
    assert matches([pattern], host, port) is covered


def test_a_denied_name_is_denied_on_every_port_unless_one_is_given():
    assert matches(["example.com"], "example.com", 22, any_port=True)
    assert not matches(["example.com:80"], "example.com", 22, any_port=True)


@given(st.ip_addresses(v=4))
def test_every_spelling_of_an_address_is_that_address(address):
    a, b, c, d = address.packed
    spellings = [
        str(int(address)),
        hex(int(address)),
        f"0{a:o}.0X{b:X}.{c}.{d}.",
        f"{a}.{int(address) % 2**24}",
        f"[::ffff:{address}]",
        ipaddress.IPv6Address(f"::ffff:{address}").exploded,
    ]
    assert {normal_host(spelling) for spelling in spellings} == {str(address)}


@given(st.text() | st.text("ab01xf.:*[]-_%ü。", max_size=12))
def test_any_text_is_refused_or_has_a_stable_form(text):
    with contextlib.suppress(UsageError):
        pattern = parse_pattern(text)
        try:
            assert parse_pattern(str(pattern)) == pattern
            assert split_host(join_host(pattern.host, 1)) == (pattern.host, 1)
        except UsageError as error:
            pytest.fail(f"its own form was refused: {error}")
