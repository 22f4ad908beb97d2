"""The file: a JSON array with one record on each line, the last of which signs all the bytes before it."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import msgspec

from restake import wire
from restake.evm.messages import HALF_CURVE_ORDER
from restake.primitives.errors import InvalidError
from restake.wire.receipts import AnyRecord, ReceiptHeader, SignatureRecord

if TYPE_CHECKING:
    from eth_account.messages import SignableMessage
    from eth_account.signers.local import LocalAccount

VERSION = 1
NO_CHECKS = "0" * 64
MAX_LINE_BYTES = 32 * 2**20

_START = b'[{"kind":"receipt","version":'
_CHUNK_BYTES = 2**16
_RESAVED = (
    "An editor, a JSON formatter or Git may have changed its encoding, line endings or spacing. "
    "Use the file exactly as `restake lease receipt ID --export FILE` wrote it."
)


def line_of(record: msgspec.Struct) -> bytes:
    """Return a record as its line of the file."""
    return wire.encode(record) + b",\n"


def extend_commitment(commitment: str, line: bytes) -> str:
    """Return the commitment to the checks so far and one more, which is given as its line."""
    return sha256(commitment.encode() + line).hexdigest()


def write_signed(header: ReceiptHeader, body: IO[bytes], key: "LocalAccount", out: IO[bytes]) -> None:
    """Write a header, the lines of the other records, and the signature."""
    digest = sha256()
    for chunk in chain([b"[" + line_of(header)], iter(partial(body.read, _CHUNK_BYTES), b"")):
        digest.update(chunk)
        out.write(chunk)
    out.write(_last_line(digest.hexdigest(), key.sign_message(_signable(digest.hexdigest())).signature))


def _signable(digest: str) -> "SignableMessage":
    from eth_account.messages import encode_defunct

    return encode_defunct(text=f"restake receipt {digest}")


def _last_line(digest: str, signature: bytes) -> bytes:
    return wire.encode(SignatureRecord(digest, f"0x{bytes(signature).hex()}")) + b"]\n"


def read_signed(file: IO[bytes]) -> tuple[ReceiptHeader, Iterator[tuple[AnyRecord, bytes]]]:
    """Check the signature on every byte. Return the header, and the other records, each with its line."""
    if file.read(len(_START)) != _START:
        raise InvalidError("not_a_receipt", f"This file does not start as a signed receipt does. {_RESAVED}")
    file.seek(0)
    digest, last, count = sha256(), b"", 0
    for line in _lines(file):
        digest.update(last)
        last, count = line, count + 1
    signer = _signer(digest.hexdigest(), last)
    file.seek(1)
    lines = _lines(file)
    first = next(lines)
    if not first.startswith(b"%b%d," % (_START[1:], VERSION)):
        raise InvalidError("newer_receipt", "A newer release wrote this receipt. Upgrade restake to read it.")
    header = _decode(first, 1, ReceiptHeader)
    if header.signer != signer:
        raise _changed(f"it names {header.signer[:42]} as its signer, and the signature is not that key's")
    numbered = zip(range(2, count), lines, strict=False)
    return header, ((_decode(line, number, AnyRecord), line) for number, line in numbered)


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            raise _changed(f"a line is longer than {MAX_LINE_BYTES // 2**20} MiB")
        yield line


def _signer(digest: str, last: bytes) -> str:
    """Only one spelling of a signature counts, so that no byte of the last line can change either."""
    from eth_account import Account

    try:
        signed = wire.decode(last.removesuffix(b"]\n"), SignatureRecord)
        signature = bytes.fromhex(signed.signature.removeprefix("0x"))
    except (ValueError, RecursionError):
        raise _changed("it is cut short, or does not end with its signature") from None
    if last != _last_line(digest, signature):
        raise _changed("its bytes are not those that were signed")
    if signature[64:] not in (b"\x1b", b"\x1c") or int.from_bytes(signature[32:64]) > HALF_CURVE_ORDER:
        raise _changed("its signature is malformed")
    try:
        return str(Account.recover_message(_signable(digest), signature=signature))
    except Exception:  # The library's errors are of many kinds.
        raise _changed("its signature is malformed") from None


def _changed(how: str) -> InvalidError:
    return InvalidError("receipt_changed", f"This receipt was changed: {how}. {_RESAVED}")


def _decode(line: bytes, number: int, kind: Any) -> Any:
    try:
        return wire.decode(line.removesuffix(b",\n"), kind)
    except (ValueError, RecursionError) as error:
        message = f"Line {number} is signed, but is no record of a receipt: {str(error)[:200]}."
        raise InvalidError("bad_receipt", message) from None
