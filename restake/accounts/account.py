"""Accounts, and the operator's two brakes: suspending one account, and pausing new leases for all."""

from sqlmodel import Field

from restake import events
from restake.db import Table, Tx
from restake.primitives.errors import ConflictError, ForbiddenError, InvalidError
from restake.primitives.ids import Address


class Account(Table, table=True):
    """An address that the market knows, and whether the operator has suspended it."""

    address: Address = Field(primary_key=True)
    created_at: int
    suspended_reason: str | None = None
    has_signed_in: bool = False


class Fact(Table, table=True):
    """A named value that holds for the whole market, whichever process reads it."""

    name: str = Field(primary_key=True)
    value: str | None


def open_account(tx: Tx, address: Address) -> Account:
    """Return the address's account, which is made if it has none."""
    tx.insert_new(Account, address=address, created_at=tx.now)
    return tx.all(Account, address=address)[0]


def suspension(tx: Tx, address: Address) -> str | None:
    """Return why the operator suspended the account, or None."""
    account = tx.find(Account, address=address)
    return account.suspended_reason if account else None


def require_not_suspended(tx: Tx, address: Address) -> None:
    """Refuse an account that the operator has suspended."""
    if reason := suspension(tx, address):
        raise ForbiddenError("suspended", f"The operator has suspended this account: {reason}")


def set_suspension(tx: Tx, address: Address, reason: str | None) -> None:
    """Suspend an account, or with no reason lift its suspension, and tell it so."""
    tx.update(open_account(tx, address), suspended_reason=reason)
    if reason is None:
        events.emit(tx, address, "account.restored", None, "The operator lifted the suspension.")
    else:
        events.emit(tx, address, "account.suspended", None, f"The operator suspended this account: {reason}")


def paused_reason(tx: Tx) -> str | None:
    """Return why the operator paused new leases, or None."""
    return read_fact(tx, "paused")


def restored_at(tx: Tx) -> int:
    """Return when this database last came from a backup, or 0."""
    return int(read_fact(tx, "restored_at") or 0)


def require_open_market(tx: Tx) -> None:
    """Refuse while the operator has paused new leases."""
    if reason := paused_reason(tx):
        raise ConflictError("paused", f"The operator has paused new leases: {reason}")


def set_pause(tx: Tx, reason: str | None) -> None:
    """Pause new leases, or with no reason allow them again."""
    set_fact(tx, "paused", reason)


def read_fact(tx: Tx, name: str) -> str | None:
    """Return the value that is stored for the whole market under a name, or None."""
    fact = tx.find(Fact, name=name)
    return fact.value if fact else None


def set_fact(tx: Tx, name: str, value: str | None) -> None:
    """Store a value for the whole market, in place of any by that name."""
    if tx.insert_new(Fact, name=name, value=value) is None:
        tx.update(tx.all(Fact, name=name)[0], value=value)


def settle_fact(tx: Tx, name: str, value: str) -> str | None:
    """Store a value unless there is one by that name, and return the one that stands."""
    tx.insert_new(Fact, name=name, value=value)
    return tx.all(Fact, name=name)[0].value


def require_same_market(tx: Tx) -> None:
    """Refuse settings whose asset, mode or network differs from the database's.

    Balances mean nothing in another asset, and a faucet must never reach real ones.
    """
    asset = tx.terms.asset
    expected = {
        "asset": f"{asset.symbol} with {asset.decimals} decimals",
        "mode": "development (--dev)" if tx.terms.dev else "production",
        "network": tx.terms.network,
    }
    for name, value in expected.items():
        if (stored := settle_fact(tx, name, value)) != value:
            raise InvalidError(
                "other_market",
                f"This database's {name} is {stored}, but the settings say {value}. "
                "Correct the settings, or name another database.",
            )
