"""Which addresses a crawl of the public web must stay away from."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")


def is_private(address: str) -> bool:
    """Whether the address is loopback, private, link-local or otherwise not public."""
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        translated = IPv4Address(int(parsed) & 0xFFFFFFFF) if parsed in _NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    return not parsed.is_global or parsed.is_multicast


def may_reach(address: str, seed_is_private: bool, allow_private: bool | None) -> bool:
    return (seed_is_private if allow_private is None else allow_private) or not is_private(address)
