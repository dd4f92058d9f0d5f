"""Staying within the limit on open files."""


def descriptor_share(wanted: int) -> int:
    """`wanted`, or a quarter of what this process may have open, if that is less."""
    try:
        import resource
    except ImportError:
        return wanted
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted if allowed == resource.RLIM_INFINITY else max(4, min(wanted, allowed // 4))
