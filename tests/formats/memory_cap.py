"""Running a program in the 256 MB of address space in which a file past a limit has to be refused."""

import resource


def capped(is_sanitized, megabytes=256):
    """Options for subprocess. A sanitizer reserves terabytes, so such a build runs with no cap."""
    cap = megabytes * 10**6
    return {} if is_sanitized else {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))}
