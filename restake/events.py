"""Each account's log. Nothing here dispatches: a reader asks for what follows its cursor.

PostgreSQL commits row ids out of order, so a reader that followed them would skip events. An event gets its
cursor only once it is committed, from whoever reads the log next.
"""

from collections.abc import Sequence
from difflib import get_close_matches

import sqlalchemy as sa
from sqlmodel import Field

from restake import wire
from restake.db import Database, Numbered, Table, Tx, columns, index
from restake.primitives.errors import InvalidError
from restake.primitives.ids import Address

_UNNUMBERED = "cursor IS NULL"
# The counter whose cursor no account's next event may be at or below.
_FLOOR = Address("everyone")
_CHOICES = {"all", *wire.EVENT_KINDS, *(kind.partition(".")[0] for kind in wire.EVENT_KINDS)}

Condition = sa.ColumnElement[bool]


class Event(Numbered, table=True):
    """One piece of news for one account."""

    __table_args__ = (
        index("uq_event_cursor", "account", "cursor", where="cursor IS NOT NULL", unique=True),
        index("ix_event_unnumbered", "account", "id", where=_UNNUMBERED),
    )

    account: Address
    cursor: int | None = None
    at: int
    kind: str
    subject_id: int | None
    message: str


class EventCounter(Table, table=True):
    """The last cursor that an account's events have been given."""

    account: Address = Field(primary_key=True)
    last_cursor: int = 0


def emit(tx: Tx, account: Address, kind: str, subject_id: int | None, message: str) -> None:
    """Add an event to an account's log."""
    tx.insert(Event, account=account, at=tx.now, kind=kind, subject_id=subject_id, message=message)


def skip_cursors(tx: Tx, last_skipped: int) -> None:
    """Make every account's next cursor greater than `last_skipped`."""
    tx.insert_new(EventCounter, account=_FLOOR)
    [floor] = tx.all(EventCounter, account=_FLOOR)
    tx.update(floor, last_cursor=max(floor.last_cursor, last_skipped))


def checked_kinds(kinds: Sequence[str]) -> list[str]:
    """Return a choice of kinds, topics or "all". A misspelt one is refused, since it would match nothing."""
    for kind in kinds:
        if kind not in _CHOICES:
            near = " or ".join(get_close_matches(kind, sorted(_CHOICES), 2))
            advice = (
                f"Did you mean {near}?"
                if near
                else 'Name one such as lease.slashed, a topic such as lease, or "all".'
            )
            raise InvalidError("bad_kind", f"{kind!r} is no kind of event. {advice}")
    return sorted(set(kinds))


def of_kinds(kinds: Sequence[str]) -> Condition:
    """Return the condition that an event is of one of these checked kinds or topics."""
    kind = columns(Event).kind
    topics = [kind.startswith(f"{topic}.") for topic in kinds if "." not in topic]
    return sa.true() if "all" in kinds else sa.or_(kind.in_(kinds), *topics)


def matching(kinds: Sequence[str] | None, subject_id: int | None, since: int | None) -> list[Condition]:
    """Return the conditions of a reader's filter."""
    event = columns(Event)
    conditions = [of_kinds(checked_kinds(kinds))] if kinds else []
    conditions += [event.subject_id == subject_id] if subject_id else []
    return conditions + ([event.at >= since] if since else [])


def read(database: Database, account: Address, after: int, limit: int) -> list[wire.Event]:
    """Return an account's events that follow a cursor, oldest first."""
    return search(database, account, after, limit)[0]


def search(
    database: Database, account: Address, after: int, limit: int, *conditions: Condition
) -> tuple[list[wire.Event], int]:
    """Number what has been committed, and then do as `following` does."""
    number_all(database, account)
    return database.read(lambda tx: following(tx, account, after, limit, *conditions))


def following(
    tx: Tx, account: Address, after: int, limit: int, *conditions: Condition
) -> tuple[list[wire.Event], int]:
    """Return the matching events that follow a cursor, and the cursor that the search reached.

    A reader that goes on from there does not look again at the events that it passed over.
    """
    event, counter = columns(Event), tx.find(EventCounter, account=account)
    theirs = event.account == account, event.cursor > after
    rows = tx.select(Event, *theirs, *conditions, order_by=[event.cursor], limit=limit)
    found = [wire.view_of(wire.Event, row) for row in rows]
    if len(found) == limit:
        return found, found[-1].cursor
    return found, max(after, counter.last_cursor if counter else 0)


def last_cursor(tx: Tx, account: Address) -> int:
    """Return the cursor that the account's next event will follow, and lock its counter."""
    while number_batch(tx, account):
        pass
    return tx.all(EventCounter, account=account)[0].last_cursor


def number_all(database: Database, account: Address) -> None:
    """Give cursors to an account's committed events, in short transactions."""
    if database.read(lambda tx: _unnumbered(tx, account, 1)):
        while database.write(lambda tx: number_batch(tx, account)):
            pass


def _unnumbered(tx: Tx, account: Address, limit: int) -> list[Event]:
    event = columns(Event)
    return tx.select(Event, event.account == account, event.cursor.is_(None), limit=limit)


def number_batch(tx: Tx, account: Address, batch: int = 500) -> bool:
    """Number a batch, and say whether more may wait."""
    tx.insert_new(EventCounter, account=account)
    [counter] = tx.all(EventCounter, lock=True, account=account)
    given = max(row.last_cursor for row in (counter, *tx.all(EventCounter, account=_FLOOR)))
    fresh = _unnumbered(tx, account, batch)
    for cursor, event in enumerate(fresh, start=given + 1):
        tx.update(event, cursor=cursor)
    tx.update(counter, last_cursor=given + len(fresh))
    return len(fresh) == batch


def drop_old(tx: Tx, kinds: tuple[str, ...], after_id: int, before: int, batch: int = 1000) -> int:
    """Delete the events of these kinds in the next batch, up to a time. Return the id to go on after.

    The newest stays, since SQLite would give its id to the next.
    """
    for event in tx.select(Event, columns(Event).id > after_id, limit=batch)[:-1]:
        if event.at >= before:
            break
        if event.kind in kinds:
            tx.delete(event)
        after_id = event.id
    return after_id
