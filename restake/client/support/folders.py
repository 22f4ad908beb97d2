"""Choosing what to send of a job's folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from restake.primitives.config_files import read_text
from restake.primitives.errors import InvalidError
from restake.primitives.folders import home

_NEVER = {".git", ".ssh", "agent.token"}
_MARKET_KEYS = ("operator.key", "verifier.key")
_PROFILE = ("keystore.json", "profile.json", "id_ed25519", "ssh", "keys")

_Rules = list[tuple[Path, GitIgnoreSpec]]


def to_send(folder: Path, but: Collection[Path] = (), include: Collection[Path] = ()) -> Iterator[Path]:
    """Yield what git would not ignore in a folder, each folder before its contents.

    What is in `but` counts as ignored, and what is in `include` goes whole, even if it is ignored.
    Virtual environments, `.git`, `.ssh` and restake's own keys and tokens always stay behind.
    """
    private = {home().resolve() / name for name in _PROFILE}
    on_the_way = {parent for path in include for parent in path.parents}

    def walk(parent: Path, rules: _Rules, verdict: bool | None) -> Iterator[Path]:
        """A `verdict` on a folder stands for its contents, in place of the rules."""
        if verdict is None:
            rules = rules + _rules_in(parent, ".gitignore")
        for path in sorted(parent.iterdir()):
            is_folder, goes = path.is_dir() and not path.is_symlink(), path in include or verdict
            if goes is None and (path in but or _is_ignored(path, rules, is_folder=is_folder)):
                goes = False
            is_private = path in private or path.name in _NEVER or _is_market_key(path)
            if is_private or (goes is False and path not in on_the_way):
                continue
            if not is_folder:
                yield path
            elif not os.path.exists(path / "pyvenv.cfg"):  # noqa: PTH110
                yield path
                yield from walk(path, rules, goes)

    yield from walk(folder, _rules_above(folder), None)


def _is_market_key(path: Path) -> bool:
    """Say whether a file is a market's key, old or present. Elsewhere, such a name may be the job's own."""
    return path.name.startswith(_MARKET_KEYS) and path.with_name("restake.toml").exists()


def _rules_above(folder: Path) -> _Rules:
    """The repository's rules apply too, unless they ignore the very folder that was asked for."""
    line = [folder, *folder.parents]
    root = next((each for each in line if (each / ".git").exists()), None)
    if root is None:
        return []
    rules = _rules_in(root, ".git/info/exclude")
    for parent in reversed(line[1 : line.index(root) + 1]):
        rules += _rules_in(parent, ".gitignore")
    return [] if folder != root and _is_ignored(folder, rules, is_folder=True) else rules


def _rules_in(folder: Path, name: str) -> _Rules:
    """A file that cannot be understood stops the sending, since it may name what must stay private."""
    if not (file := folder / name).is_file():
        return []
    try:
        return [(folder, GitIgnoreSpec.from_lines(read_text(file).split("\n")))]
    except InvalidError:
        raise
    except ValueError as error:
        raise InvalidError("bad_file", f"Cannot read {file}: {error}.") from None


def _is_ignored(path: Path, rules: _Rules, *, is_folder: bool) -> bool:
    for folder, spec in reversed(rules):  # The nearest file that speaks of it decides.
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
