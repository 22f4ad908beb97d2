"""The embedded chain: py-evm in memory, behind the JSON-RPC methods that restake uses, on loopback.

It is for the demo, the tests and trying things out. Each transaction gets a block at once.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from eth.vm.forks.shanghai import ShanghaiVM
from eth.vm.spoof import SpoofTransaction
from eth_tester.backends.pyevm.main import get_default_genesis_params, setup_tester_chain
from eth_utils.exceptions import ValidationError

from restake.evm import NOBODY
from restake.evm.abi import decode, to_bytes, to_hex
from restake.primitives.clock import Clock, system_clock
from restake.primitives.errors import UnavailableError

Answer = Callable[[str, list[Any]], Any]

_TIP = 10**9


class RpcError(Exception):
    """An error that is sent back as JSON-RPC."""

    def __init__(self, code: int, message: str, data: str | None = None) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


class _Mined(NamedTuple):
    header: Any
    receipt: dict[str, Any] | None


class LocalChain:
    """An EVM chain in memory. A block is final once `finality_blocks` more follow it."""

    def __init__(
        self, clock: Clock = system_clock, finality_blocks: int = 0, chain_id: int | None = None
    ) -> None:
        self.finality_blocks = finality_blocks
        self._clock = clock
        self._lock = threading.RLock()
        setup: Any = setup_tester_chain
        genesis: Any = get_default_genesis_params
        _, self._chain = setup(genesis({"timestamp": clock()}), None, 1, ((0, ShanghaiVM),))
        self._chain.chain_id = chain_id or self._chain.chain_id
        self._vm_at = lru_cache(maxsize=8)(self._chain.get_vm)
        self._blocks = [_Mined(self._chain.get_canonical_head(), None)]

    def answer(self, method: str, params: list[Any]) -> Any:
        """Answer one JSON-RPC call, which may be one of anvil's testing methods, such as `evm_mine`."""
        handler = getattr(self, f"_on_{method.partition('_')[2].lower()}", None)
        if handler is None:
            raise RpcError(-32601, f"There is no method {method}.")
        with self._lock:
            try:
                return handler(*params)
            except (ValidationError, ValueError, TypeError, KeyError) as error:
                raise RpcError(-32000, str(error)) from None

    def fund(self, address: str, amount: int) -> None:
        """Set an address's balance."""
        self.answer("anvil_setBalance", [address, hex(amount)])

    def _mine(self, change: Callable[[], dict[str, Any] | None] = lambda: None, at: int = 0) -> None:
        parent = self._blocks[-1].header
        pending = self._chain.create_header_from_parent(parent)
        self._chain.header = pending.copy(timestamp=max(at or self._clock(), parent.timestamp + 1))
        receipt = change()
        self._blocks.append(_Mined(self._chain.mine_block().header, receipt))

    def _header(self, tag: str) -> Any:
        head = len(self._blocks) - 1
        named = {"latest": head, "pending": head, "finalized": max(0, head - self.finality_blocks)}
        if (number := named[tag] if tag in named else int(tag, 16)) > head:
            raise RpcError(-32000, f"Block {number} is in the future.")
        return self._blocks[number].header

    def _state(self, tag: str) -> Any:
        return self._vm_at(self._header(tag)).state

    def _run(self, call: dict[str, str], tag: str) -> tuple[Any, Any]:
        sender = to_bytes(call.get("from", NOBODY))
        with self._vm_at(self._header(tag)).in_costless_state() as state:
            unsigned = self._chain.create_unsigned_transaction(
                nonce=state.get_nonce(sender),
                gas_price=0,
                gas=state.gas_limit,
                to=to_bytes(call.get("to", "")),
                value=int(call.get("value", "0x0"), 16),
                data=to_bytes(call.get("data", "")),
            )
            transaction: Any = SpoofTransaction(unsigned, from_=sender)
            computation = state.apply_transaction(transaction)
        if computation.is_error:
            output = computation.output
            reason = f": {decode(['string'], output[4:])[0]}" if len(output) > 4 else ""
            raise RpcError(3, f"execution reverted{reason}")
        return transaction, computation

    def _on_call(self, call: dict[str, str], tag: str = "latest") -> str:
        return to_hex(self._run(call, tag)[1].output)

    def _on_estimategas(self, call: dict[str, str], tag: str = "latest") -> str:
        transaction, computation = self._run(call, tag)
        return hex(transaction.intrinsic_gas + computation.get_gas_used() * 11 // 10 + 2300)

    def _on_sendrawtransaction(self, raw: str) -> str:
        transaction = self._chain.get_vm().get_transaction_builder().decode(to_bytes(raw))
        if transaction.chain_id != self._chain.chain_id:
            raise RpcError(-32000, "The transaction is for another chain.")

        def apply() -> dict[str, Any]:
            _, receipt, computation = self._chain.apply_transaction(transaction)
            logs = [
                {"address": to_hex(log.address), "data": to_hex(log.data), "logIndex": hex(place)}
                | {"topics": [f"0x{topic:064x}" for topic in log.topics]}
                for place, log in enumerate(receipt.logs)
            ]
            return {
                "transactionHash": to_hex(transaction.hash),
                "status": hex(computation.is_success),
                "gasUsed": hex(receipt.gas_used),
                "contractAddress": None if transaction.to else to_hex(computation.msg.storage_address),
                "logs": logs,
            }

        self._mine(apply)
        return to_hex(transaction.hash)

    def _on_gettransactionreceipt(self, wanted: str) -> Any:
        for header, receipt in reversed(self._blocks):
            if receipt and receipt["transactionHash"] == wanted:
                place = _place(header, receipt)
                return receipt | place | {"logs": [log | place for log in receipt["logs"]]}
        return None

    def _on_getlogs(self, query: dict[str, Any]) -> list[dict[str, Any]]:
        first, last = (self._header(query[end]).block_number for end in ("fromBlock", "toBlock"))
        return [
            log | _place(header, receipt)
            for header, receipt in self._blocks[first : last + 1]
            for log in (receipt["logs"] if receipt else ())
            if receipt and log["address"] in str(query["address"]).lower()
        ]

    def _on_getblockbynumber(self, tag: str, _whole: bool = False) -> dict[str, Any]:
        if tag in ("latest", "finalized") and self._clock() > self._blocks[-1].header.timestamp:
            self._mine()  # Time passes on a chain only through its blocks.
        header, receipt = self._blocks[self._header(tag).block_number]
        return {
            "transactions": [receipt["transactionHash"]] if receipt else [],
            "number": hex(header.block_number),
            "hash": to_hex(header.hash),
            "timestamp": hex(header.timestamp),
            "baseFeePerGas": hex(header.base_fee_per_gas),
        }

    def _on_chainid(self) -> str:
        return hex(self._chain.chain_id)

    def _on_maxpriorityfeepergas(self) -> str:
        return hex(_TIP)

    def _on_getbalance(self, address: str, tag: str) -> str:
        return hex(self._state(tag).get_balance(to_bytes(address)))

    def _on_getcode(self, address: str, tag: str) -> str:
        return to_hex(self._state(tag).get_code(to_bytes(address)))

    def _on_gettransactioncount(self, address: str, tag: str) -> str:
        return hex(self._state(tag).get_nonce(to_bytes(address)))

    def _on_mine(self, timestamp: int = 0) -> None:
        self._mine(at=timestamp)

    def _on_setbalance(self, address: str, amount: str) -> None:
        self._edit(lambda state: state.set_balance(to_bytes(address), int(amount, 16)))

    def _on_setcode(self, address: str, code: str) -> None:
        self._edit(lambda state: state.set_code(to_bytes(address), to_bytes(code)))

    def _edit(self, change: Callable[[Any], None]) -> None:
        def apply() -> None:
            state = self._chain.get_vm().state
            change(state)
            state.persist()
            self._chain.header = self._chain.header.copy(state_root=state.state_root)

        self._mine(apply)

    def _on_snapshot(self) -> int:
        return len(self._blocks)

    def _on_revert(self, height: int) -> None:
        del self._blocks[height:]


def _place(header: Any, receipt: dict[str, Any]) -> dict[str, str]:
    return {
        "blockNumber": hex(header.block_number),
        "blockHash": to_hex(header.hash),
        "transactionHash": receipt["transactionHash"],
        "transactionIndex": "0x0",
    }


@contextmanager
def serve_rpc(answer: Answer, port: int = 0) -> Iterator[str]:
    """Serve JSON-RPC on loopback, and give its URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            reply: dict[str, Any] = {"jsonrpc": "2.0", "id": None}
            try:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply["id"] = request["id"]
                reply["result"] = answer(request["method"], request.get("params", []))
            except RpcError as error:
                reply["error"] = error.body
            except (ValueError, TypeError, KeyError):
                reply["error"] = {"code": -32600, "message": "This is not one JSON-RPC request."}
            except ConnectionError:
                self.close_connection = True
                return
            body = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise UnavailableError("cannot_listen", f"Cannot listen on port {port}: {error.strerror}.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
