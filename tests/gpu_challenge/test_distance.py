"""Far provers: laps, what a feigned distance buys, and whose fault a late answer is.

The work is real and small. Times are modelled, from those measured on an H100 and an H200.
"""

import json
import shlex
import sys
from dataclasses import replace
from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_challenge import MAX_MESSAGE_BYTES, Challenge, Prover, Transcript, find_class, judge, load_classes
from gpu_challenge.protocol import messages
from gpu_challenge.protocol.shapes import MAX_LAPS, Shape
from gpu_challenge.prover.workspace import Workspace
from gpu_challenge.remote.rounds import ask_locally, round_trip, run_together
from gpu_challenge.testing import Fabricator
from tests.delayed import from_afar
from tests.gpu_challenge import cheats
from tests.gpu_challenge.cli.test_commands import run
from tests.gpu_challenge.test_cheats import SMALL_H100, SMALL_H200, ModelCard
from tests.gpu_challenge.transcripts import changed, quick

FAR_S = 0.4
SLOWEST_MEASURED_S = {"H100-SXM": (1.92, 0.81), "H200": (3.381, 0.993)}  # A fill and a sweep, with no link.


def prove(gpu_class, ask, round_trip_s=FAR_S):
    return run_together([(gpu_class, ask)], clock=lambda: 0.0, round_trip_s=round_trip_s)[0]


def timed(transcript, fill_s, sweep_s):
    return judge(changed(changed(transcript, "fill", elapsed_s=fill_s), "sweep", elapsed_s=sweep_s))


def of_release_0_1(prover):
    """It reads a shape of four sizes, and no more. tests/promises runs the real one."""

    def ask(request):
        is_lapped = request.step == "prepare" and len(request.payload) != 2 + 16
        return prover.answer(request.payload[:-1] if is_lapped else request.payload)

    return ask


@pytest.fixture(scope="module")
def far(tiny):
    return prove(tiny, ask_locally(Prover("cpu")))


@pytest.mark.parametrize("name", SLOWEST_MEASURED_S)
def test_an_honest_card_passes_at_400_ms_with_30_ms_of_jitter(name, tiny):
    transcript = prove(replace(find_class(name), shape=tiny.shape), ask_locally(Prover("cpu")))
    chance, shape, (fill_s, sweep_s) = Random(0), transcript.terms.shape, SLOWEST_MEASURED_S[name]
    for link_s in [*(chance.gauss(FAR_S, 0.03) for _ in range(20)), FAR_S + 10 * 0.03]:
        assert timed(
            transcript, shape.fill_laps * fill_s + link_s, shape.sweep_laps * sweep_s + link_s
        ).passed


@pytest.mark.parametrize("round_trip_s", [0.1, 0.11, 0.21, 0.4, 1e6])
def test_distance_buys_time_only_with_work_in_proportion(round_trip_s):
    for gpu_class in load_classes().values():
        near, far = (Challenge(gpu_class, round_trip_s=s).transcript for s in (0, round_trip_s))
        for work, bound in ("fill_operations", "fill_bound_s"), ("swept_bytes", "sweep_bound_s"):
            near_rate, far_rate = (
                getattr(t.terms.shape, work) / getattr(t.terms, bound) for t in (near, far)
            )
            assert far_rate == pytest.approx(near_rate)
    assert far.terms.shape.has_laps == (round_trip_s > 0.1)


def test_pulses_have_no_laps_and_a_round_trip_is_a_time(tiny):
    for kind in "pulse", "timed":
        assert not Challenge(tiny, kind, FAR_S).transcript.terms.shape.has_laps
    for wrong in -1, float("nan"), float("inf"):
        with pytest.raises(ValueError, match="round trip"):
            Challenge(tiny, round_trip_s=wrong)


def test_the_largest_opening_still_fits_a_message(tiny):
    largest = replace(tiny, shape=Shape(16384, 4096, 32, 128))
    assert Challenge(largest, round_trip_s=FAR_S).transcript.expected_bytes("open") < MAX_MESSAGE_BYTES


@pytest.mark.parametrize(("name", "fill_s", "sweep_s"), [("H100-SXM", 1.84, 0.81), ("H200", 3.37, 0.99)])
def test_a_far_fill_has_no_time_to_spare_for_another_machines_proof(name, fill_s, sweep_s):
    assert MAX_LAPS * (find_class(name).fill_bound_s - fill_s) < fill_s + sweep_s


@pytest.mark.parametrize(
    ("round_trip_s", "fill_s", "sweep_s", "reason"),
    [
        (1.0, 6.0, 3.0, None),
        (1.0, 6.0, 3.39, "slow_link"),
        (1.0, 6.39, 3.0, "slow_link"),
        (1.0, 6.0, 3.41, "slow_memory"),
        (1.0, 6.39, 3.41, "slow_memory"),
        (1.0, 6.41, 3.39, "slow_arithmetic"),
        (0.4, 6.0, 3.01, "slow_memory"),
    ],
)
def test_a_verdict_tells_a_slow_link_from_a_slow_card(far, round_trip_s, fill_s, sweep_s, reason):
    """Of the bounds, 6 s and 3 s, the network has 0.6 s."""
    verdict = timed(replace(far, terms=replace(far.terms, round_trip_s=round_trip_s)), fill_s, sweep_s)
    assert (verdict.reason, verdict.round_trip_s, verdict.proved is None) == (
        reason,
        round_trip_s,
        bool(reason),
    )
    assert ("another process" in verdict.message) == (reason in ("slow_arithmetic", "slow_memory"))
    assert f"{round_trip_s:.2f} s" in verdict.message or verdict.passed


def test_a_prover_without_laps_is_asked_again_and_keeps_in_step_with_the_others(tiny):
    steps, h200 = [], replace(find_class("H200"), shape=tiny.shape)
    claims = [(h200, of_release_0_1(Prover("cpu"))), (h200, ask_locally(Prover("cpu")))]
    old, new = run_together(claims, steps.append, lambda: 0.0, round_trip_s=0.31)
    assert steps == ["prepare", "prepare", "fill", "sweep", "open"]
    assert [(t.terms.shape.sweep_laps, judge(t).passed) for t in (old, new)] == [(1, True), (3, True)]
    assert timed(old, 3.37 + 0.31, 0.99 + 0.31).reason == "slow_link"


def test_a_prover_that_always_gives_up_is_asked_only_twice(tiny):
    asked = []
    transcript = prove(tiny, lambda request: asked.append(request.step) or messages.FAILED)
    assert (asked, judge(transcript).reason) == (["prepare", "prepare"], "no_answer")


def test_only_a_transcript_with_laps_needs_the_new_version(far, honest):
    assert Transcript.from_bytes(far.to_bytes()) == far
    assert (honest.to_bytes()[9], far.to_bytes()[9]) == (1, 2)
    assert b"laps" not in honest.to_bytes()[:400]


@quick
@given(st.sampled_from(["fill", "sweep", "open"]), st.integers(0, 10**9))
def test_any_flipped_bit_in_any_lap_is_a_wrong_answer(far, step, position):
    reply = bytearray(far.answer_to(step).reply)
    reply[1 + position // 8 % (len(reply) - 1)] ^= 1 << position % 8
    assert judge(changed(far, step, reply=bytes(reply))).reason == "wrong_answer"


@pytest.mark.parametrize(
    "prover",
    [
        Fabricator(),
        cheats.Cheat("cpu", cheats.SkipsLaps),
        *(cheats.Cheat("cpu", partial(cheats.FakesOneRoot, faked=number)) for number in (0, 1, 4, 9)),
    ],
)
def test_work_left_undone_in_any_lap_is_a_wrong_answer(tiny, prover):
    assert judge(prove(tiny, ask_locally(prover))).reason == "wrong_answer"


@pytest.mark.parametrize(("times", "least"), [([0.05], 0.05), ([0.9, 0.08], 0.08), ([0.5, 0.4, 0.6], 0.4)])
def test_the_round_trip_is_the_least_of_three_pings_or_the_first_near_one(times, least):
    readings = iter([reading for took_s in times for reading in (0, took_s)])
    assert round_trip([ask_locally(Prover("cpu"))], lambda: next(readings)) == least
    assert not list(readings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workspace", "settings", "time_share", "claim", "reason"),
    [
        (Workspace, {}, 1, SMALL_H100, None),
        (Workspace, {}, 0.5, SMALL_H100, "slow_arithmetic"),
        (cheats.MultipliesInBf16, {}, 1, SMALL_H100, "slow_arithmetic"),
        (cheats.Skips, {"share": 0.9}, 1, SMALL_H100, "wrong_answer"),
        (cheats.Recomputes, {"share": 0.9}, 1, SMALL_H100, "no_answer"),
        (cheats.Fetches, {"share": 0.9}, 1, SMALL_H100, "slow_memory"),
        (cheats.Fetches, {"share": 0.5}, 1, SMALL_H100, "no_answer"),
        (Workspace, {}, 1, SMALL_H200, "too_little_memory"),
        (cheats.Recomputes, {"share": 10 / 18}, 1, SMALL_H200, "no_answer"),
    ],
)
def test_every_cheat_is_refused_with_the_allowance_in_its_hands(
    workspace, settings, time_share, claim, reason
):
    card = ModelCard(time_share)
    assert card.verdict(card.prover(workspace, **settings), claim, FAR_S).reason == reason


@pytest.mark.slow
def test_so_are_silence_a_replay_and_one_card_as_two():
    card, replayer = ModelCard(), cheats.Replays("cpu")
    assert card.verdict(cheats.GoesSilent("cpu"), round_trip_s=FAR_S).reason == "no_answer"
    assert [card.verdict(replayer, round_trip_s=FAR_S).reason for _ in range(2)] == [None, "wrong_answer"]
    claims = [(SMALL_H100, card.prover(cheats.Recomputes, share=0.5).ask) for _ in range(2)]
    transcripts = run_together(claims, clock=card.clock, round_trip_s=FAR_S)
    assert [judge(transcript).reason for transcript in transcripts] == ["no_answer"] * 2


@pytest.mark.slow
def test_verify_measures_a_real_slow_pipe_and_its_transcript_rechecks(tmp_path):
    command = shlex.join(from_afar([sys.executable, "-m", "gpu_challenge", "prove"], 0.25))
    status, output = run("verify", "--class", "cpu", "--command", command, "--json", "--save", tmp_path)
    [device] = json.loads(output)["devices"]
    assert (status, device["sweep_bound_s"]) == (0, 3 * find_class("cpu").sweep_bound_s)
    assert device["round_trip_s"] >= 0.25
    assert 0 < device["proved"]["gb_per_s"] <= 48 * (6 << 20) / device["sweep_s"] / 1e9
    [saved] = json.loads(run("recheck", "--json", *tmp_path.iterdir())[1])["transcripts"]
    assert (saved["current_terms"], saved["proved"]) == (True, device["proved"])
