"""What the server admits. The command line reads the defaults, so this imports nothing heavy."""

from dataclasses import dataclass, field

BODY_SECONDS = 30
SHUTDOWN_SECONDS = 30
EXPLAINED_CHARACTERS = 10_000


@dataclass(frozen=True)
class Settings:
    """`hosts` are the names that a request may call the server by; None allows any."""

    hosts: frozenset[str] | None
    token: str | None = field(default=None, repr=False)
    max_body: int = 1 << 20
    max_rows: int = 1000
    max_queue: int = 256
    batch_size: int = 256
