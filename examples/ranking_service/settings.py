"""The service's budgets and limits. Each is also a command-line option."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    database: str = "audit.sqlite"
    deadline: float = 1.0  # seconds for a whole request, its wait for admission included
    profile_timeout: float = 0.2  # seconds before ranking goes on without the user's profile
    batch_size: int = 32
    batch_timeout: float = 0.002
    max_in_flight: int = 64
    max_queued: int = 128
