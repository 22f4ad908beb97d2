"""What people sign, as EIP-712 messages. Each is a running total, so a replay does nothing."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from restake.evm import abi

if TYPE_CHECKING:
    from eth_account.messages import SignableMessage
    from eth_account.signers.local import LocalAccount

NOBODY = "0x" + "00" * 20
MAX_CAP = 2**96 - 1
MAX_RATE = 2**128 - 1

HALF_CURVE_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0
_FIELDS = {
    "Authorisation": (
        "address buyer,bytes32 salt,address payee,uint256 maxRate,uint256 cap,uint256 startsAt,uint256 endsAt"
    ),
    "Attestation": "bytes32 lease,address provider,uint256 rate,uint256 verifiedSeconds",
    "Pledge": "address account,uint256 total",
    "Withdrawal": "address account,uint256 total,uint256 deadline",
}


class Authorisation(NamedTuple):
    """A buyer's signed limits on one lease. `max_rate` is for an hour of all its GPUs."""

    buyer: str
    salt: str
    payee: str
    max_rate: int
    cap: int
    starts_at: int
    ends_at: int
    signature: str = ""


class Voucher(NamedTuple):
    """An authorisation, and the verifier's word for the seconds verified so far."""

    authorisation: Authorisation
    provider: str
    rate: int
    seconds: int
    signature: str = ""


class Pledge(NamedTuple):
    """An account's signed total of all that it has ever staked."""

    account: str
    total: int
    signature: str = ""


class Permit(NamedTuple):
    """The verifier's signed total of all that an account may ever have withdrawn without the delay."""

    account: str
    total: int
    deadline: int
    signature: str = ""


Message = TypeVar("Message", Authorisation, Voucher, Pledge, Permit)


def copy_of(kind: type[Message], source: Any) -> Message:
    """Build a message from anything that has the same fields, such as a message of the API."""
    values = {name: getattr(source, name) for name in kind._fields}
    if "authorisation" in values:
        values["authorisation"] = copy_of(Authorisation, values["authorisation"])
    return kind(**values)


def lease_key(buyer: str, salt: str) -> str:
    """Return the contract's name for a lease. An extension keeps the salt, and so what has been paid."""
    return abi.to_hex(abi.keccak(abi.encode(["address", "bytes32"], [buyer, abi.to_bytes(salt)])))


def split_signature(signature: str) -> tuple[int, bytes, bytes]:
    """Return a signature's v, r and s."""
    raw = abi.to_bytes(signature).ljust(65, b"\0")
    return raw[64], raw[:32], raw[32:64]


class Domain(NamedTuple):
    """The EIP-712 domain: a signature counts for one contract on one chain."""

    chain_id: int
    contract: str

    def sign(self, wallet: "LocalAccount", message: Message) -> Message:
        """Return the message with this wallet's signature in it."""
        return message._replace(signature=abi.to_hex(wallet.sign_message(self._typed(message)).signature))

    def signer(self, message: Message) -> str | None:
        """Return who signed, or None. As strict as the contract: to accept more gives a lease away."""
        from eth_account import Account
        from eth_keys.exceptions import BadSignature
        from eth_utils.exceptions import ValidationError

        v, r, s = split_signature(message.signature)
        if v not in (27, 28) or int.from_bytes(s) > HALF_CURVE_ORDER:
            return None
        try:
            return str(Account.recover_message(self._typed(message), vrs=(v, r, s)))
        except (BadSignature, ValidationError):
            return None

    def _typed(self, message: Message) -> "SignableMessage":
        from eth_account.messages import encode_typed_data

        values: tuple[object, ...] = message[:-1]
        name = {Permit: "Withdrawal", Voucher: "Attestation"}.get(type(message), type(message).__name__)
        if isinstance(message, Voucher):
            values = (lease_key(message.authorisation.buyer, message.authorisation.salt), *values[1:])
        fields = [field.split() for field in _FIELDS[name].split(",")]
        return encode_typed_data(
            {"name": "restake", "version": "1", "chainId": self.chain_id, "verifyingContract": self.contract},
            {name: [{"name": field, "type": kind} for kind, field in fields]},
            {field: value for (_, field), value in zip(fields, values, strict=True)},
        )
