"""What one check of a host found."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from restake.primitives.errors import InvalidError

_MOST_CHARACTERS = 400


class Result(msgspec.Struct, frozen=True):
    """One check's outcome. `cause` says what was found and `cure` what to do, each in whole sentences.

    `code` is the error code of a failure. The agent starts in spite of one that is not `fatal`.
    """

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    cause: str
    cure: str | None = None
    code: str | None = None
    fatal: bool = False


def passed(name: str, found: str) -> Result:
    return Result(name, "passed", found)


def skipped(name: str, why: str) -> Result:
    return Result(name, "skipped", why)


def failed(name: str, cause: str, cure: str, *, code: str = "host_unfit", fatal: bool = True) -> Result:
    return Result(name, "failed", cause, cure, code, fatal)


def require_fit(results: Iterable[Result]) -> None:
    """Raise an error that names every fatal failure, under the code of the first."""
    if fatal := [result for result in results if result.fatal]:
        lines = (f"{result.name}: {result.cause} {result.cure}" for result in fatal)
        raise InvalidError(str(fatal[0].code), " ".join(lines))


def said(error: OSError) -> str:
    """Return the program's last words as one line, with no full stop."""
    words = getattr(error, "words", "") or getattr(error, "printed", "") or str(error)
    return " ".join(words.split())[-_MOST_CHARACTERS:].removeprefix("Error: ").rstrip(".?")
