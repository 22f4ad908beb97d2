"""A cross-check, in both directions, with an independent wallet library."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from restake.ownership.filecoin import Key, matching_envelope, parse_signature

SCRIPT = Path(__file__).with_name("iso_filecoin.js")
NODE_PROJECT = Path(__file__).parents[2] / "node"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (NODE_PROJECT / "node_modules" / "iso-filecoin").exists()),
    reason="Node or iso-filecoin is not installed: npm install --no-package-lock --prefix tests/node",
)


def case(kind, envelope, message, signed=None):
    key = Key.generate(kind, message)
    return {
        "type": kind.upper(),
        "envelope": envelope,
        "address": str(key.address),
        "message": message.hex(),
        "signature": key.sign(message if signed is None else signed, envelope).hex(),
    }


def test_each_side_verifies_what_the_other_signs():
    kinds, messages = ("secp256k1", "bls"), (b"", "Ownership\nof f01234, café".encode())
    honest = [case(k, envelope, m) for k in kinds for envelope in ("raw", "frc0102") for m in messages]
    cases = honest + [case(kind, "raw", b"this", signed=b"that") for kind in kinds]
    # An evaluated module finds its packages from the working directory.
    command = ["node", "--input-type=module", "--eval", SCRIPT.read_text(), json.dumps(cases)]
    done = subprocess.run(command, cwd=NODE_PROJECT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)

    assert [answer["holds"] for answer in answers] == [True] * len(honest) + [False] * len(kinds)
    for asked, answer in zip(cases, answers, strict=True):
        message, signature = bytes.fromhex(asked["message"]), parse_signature(answer["signature"])
        assert matching_envelope(answer["address"], message, signature) == asked["envelope"]
