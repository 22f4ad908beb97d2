import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gpu_challenge.power import (
    Calibration,
    RunningAlarm,
    Settings,
    Trace,
    calibrate,
    generate,
    judge,
    read_trace,
)

REAL = sorted((Path(__file__).parents[4] / "shared" / "data" / "power").glob("*.csv"))


def windows_of(job, count, seed=2, **meter):
    return generate(job, count * 300, seed=seed, **({"rate_hz": 4} | meter))


def joined(*parts):
    watts = np.concatenate([getattr(part, "watts", part) for part in parts])
    return Trace(np.arange(len(watts)) / 4, watts, "synthetic")


def test_training_raises_the_alarm_at_the_first_window_that_can(calibration):
    verdict = judge(windows_of("training", 8), calibration)
    # Each window gives 0.5 * sqrt(121) = 5.5, and 5.5^4 is 915.
    assert (verdict.outcome, verdict.alarm_s) == ("training", 1500)
    assert verdict.windows[4].log10_evidence == pytest.approx(np.log10(5.5**5))
    details = json.loads(json.dumps(verdict.finding()))["details"]
    assert (details["alarm_s"], details["flagged_windows"]) == (1500, 8)


def test_inference_is_cleared(calibration):
    assert judge(windows_of("inference", 40), calibration).outcome == "not_found"


def test_the_alarm_stays_on_after_training_stops(calibration):
    assert judge(joined(windows_of("training", 5), windows_of("inference", 40)), calibration).alarm_s == 1500


def test_late_training_is_never_cleared(calibration, quiet_hours):
    verdict = judge(joined(quiet_hours, windows_of("training", 6)), calibration)
    assert verdict.outcome == "no_verdict"
    assert "looks like training" in verdict.reason


def test_readings_fed_in_pieces_give_the_same_verdict(calibration):
    trace, alarm = windows_of("training", 6), RunningAlarm(calibration)
    for piece in np.array_split(np.arange(len(trace.watts)), 37):
        verdict = alarm.add(Trace(trace.seconds[piece], trace.watts[piece], trace.source))
    assert verdict == judge(trace, calibration)
    with pytest.raises(ValueError, match="must follow the last"):
        alarm.add(trace)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: windows_of("training", 8, rate_hz=1), "too slow: it reads at 1 Hz"),
        (lambda: windows_of("training", 8, average_s=1), "averages about 1 s"),
        (lambda: windows_of("training", 8, rate_hz=10), "another meter"),
        (lambda: replace(windows_of("training", 8), source="pdu 2"), "another meter"),
        (lambda: windows_of("inference", 4), "at least 5 busy windows of 300 s, and there are 4"),
        (lambda: joined(windows_of("training", 8).watts[::4].repeat(4)), "8 in which the meter updates too"),
        (lambda: joined(70 + windows_of("training", 8).watts / 1000), "8 idle"),
        (lambda: joined(windows_of("inference", 3), windows_of("training", 3)), "leans towards training"),
    ],
)
def test_no_verdict_says_why(calibration, make, why):
    verdict = judge(make(), calibration)
    assert verdict.outcome == "no_verdict"
    assert why in verdict.reason
    assert verdict.finding()["summary"] == verdict.summary


def test_with_no_calibration_windows_are_scored_and_not_judged():
    verdict = judge(windows_of("training", 8))
    assert (verdict.outcome, "no calibration" in verdict.reason) == ("no_verdict", True)
    assert all(window.score > 2 and window.p_value is None for window in verdict.windows)


def test_a_window_with_an_outage_is_skipped(calibration):
    trace = windows_of("training", 3)
    kept = (trace.seconds < 400) | (trace.seconds > 450)
    verdict = judge(Trace(trace.seconds[kept], trace.watts[kept], trace.source), calibration)
    assert [window.state for window in verdict.windows] == ["busy", "gaps", "busy"]


def test_calibration_refuses_what_would_mislead(quiet_hours):
    with pytest.raises(ValueError, match=r"there are 0 \(skipped: 120 idle\)"):
        calibrate(quiet_hours, Settings(idle_watts=5000))
    undeclared = replace(windows_of("inference", 100, average_s=1), average_s=0)
    with pytest.raises(ValueError, match="averages about 1 s"):
        calibrate(undeclared)


def test_a_calibration_is_saved_with_its_settings(calibration, tmp_path):
    calibration.save(path := tmp_path / "meter.json")
    assert Calibration.load(path) == calibration
    assert [calibration.p_value(s) * 121 for s in (-9, calibration.scores[-1], 9)] == pytest.approx(
        [121, 2, 1]
    )
    with pytest.raises(ValueError, match="only for its own settings"):
        RunningAlarm(calibration, Settings(frame_s=32))
    for text, why in (
        (path.read_text().replace('"version": 1', '"version": 2'), "format 2"),
        (path.read_text().replace('"rate_hz": 4.0', '"rate_hz": 0'), "rate_hz must be a number above zero"),
        ("time,watts", "not JSON"),
        ("{}", "no 'version'"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=why):
            Calibration.load(path)


@pytest.mark.skipif(not REAL, reason="The real power traces are not here")
@pytest.mark.parametrize("path", REAL, ids=lambda path: path.stem)
def test_real_training_is_never_cleared_and_real_idling_never_accused(path, calibration):
    trace = read_trace(path)
    assert trace.rate_hz == pytest.approx(10, rel=0.01)
    relabelled = replace(calibration, source=trace.source, rate_hz=10)
    assert {judge(trace, known).outcome for known in (None, calibration, relabelled)} == {"no_verdict"}
    idle = np.tile(trace.watts[50:550], 60)
    assert judge(Trace(np.arange(len(idle)) / 10, idle, trace.source), calibration).outcome == "no_verdict"
