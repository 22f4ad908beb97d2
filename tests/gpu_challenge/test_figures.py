"""Proved figures, the bounds that follow from them, and names. Times are modelled, at full size."""

from dataclasses import astuple, replace
from itertools import product

import pytest

from gpu_challenge import Proved, find_class, judge, load_classes
from gpu_challenge.classes import timed_pulse
from gpu_challenge.figures import OPENING_SLACK, WARM_SLACK, could_be, promised, proved_by
from tests.gpu_challenge.transcripts import changed

CLASSES = load_classes()
H100, RTX_4090 = find_class("H100-SXM"), find_class("RTX-4090")
NAMED = [card for card in CLASSES.values() if card.peak]
# What real cards hold, in GiB, and the TOPS and GB/s that tuned programs have reached on them.
CARDS = {
    "H100-SXM": (74.75, 1392, 3176),
    "RTX-4090": (19.75, 532, 912),
    "RTX-3090": (21.5, 208, 831),
    "RTX-3080-10GB": (7.5, 186, 647),
    "L4": (19.75, 140, 235),
}


def times(shape, tops, gb_per_s, link_s=0.0):
    return shape.fill_operations / tops / 1e12 + link_s, shape.swept_bytes / gb_per_s / 1e9 + link_s


def honest_figures(name, link_s=0.0, laps=1):
    shape = replace(CLASSES[name].shape, fill_laps=laps, sweep_laps=laps)
    return proved_by(shape, *times(shape, *CARDS[name][1:], link_s))


def test_the_measured_cards_figures():
    assert proved_by(H100.shape, 1.89, 0.81) == Proved(72.8, 1390, 3090)
    assert proved_by(find_class("H200").shape, 3.37, 0.99) == Proved(129, 1370, 4490)


def test_only_a_passed_full_proof_has_figures(honest):
    assert judge(honest).proved == Proved(0.000305, 0.00167, 0.00983)
    assert judge(changed(honest, "sweep", elapsed_s=1.01)).proved is None
    assert judge(changed(honest, "sweep", elapsed_s=0)).proved is None


def test_distance_only_lowers_a_figure_and_laps_keep_that_small():
    beside, near, far = (honest_figures("H100-SXM", *link) for link in ((0, 1), (0.1, 1), (0.4, 3)))
    assert honest_figures("H100-SXM", 0, 3) == beside  # A feigned distance.
    for figures in zip(*map(astuple, (beside, near, far)), strict=True):
        assert figures[0] >= figures[1] >= figures[2] > 0.96 * figures[1]


@pytest.mark.parametrize("name", CARDS)
def test_no_trick_proves_more_than_the_card_has_under_any_class(name):
    """Whatever does not stay on the card is recomputed, fetched or digested by the host, in parallel."""
    held_gib, tops, gb_per_s = CARDS[name]
    for claim, share, trick in product(CLASSES.values(), (1, 0.98, 0.9, 0.5), range(3)):
        shape = claim.shape
        if claim.name == "cpu":
            continue
        outside_rate = (tops * 1e12 / (2 * shape.side), 64e9, 78e9)[trick]
        inside = min(held_gib * 2**30, share * shape.stored_bytes)
        pass_s = max(inside / gb_per_s / 1e9, (shape.stored_bytes - inside) / outside_rate)
        proved = proved_by(shape, shape.fill_operations / tops / 1e12, shape.passes * pass_s)
        assert all(figure <= real for figure, real in zip(astuple(proved), CARDS[name], strict=True))


@pytest.mark.parametrize("name", CARDS)
@pytest.mark.parametrize(("slack", "slowdown"), [(OPENING_SLACK, 1.25), (WARM_SLACK, 1.5)])
def test_a_card_that_was_proved_cold_meets_its_promise_warm_and_half_of_it_does_not(name, slack, slowdown):
    loose = replace(CLASSES[name], fill_bound_s=60, sweep_bound_s=60)
    sold, (_, tops, gb_per_s) = promised(loose, honest_figures(name), slack), CARDS[name]
    fill_s, sweep_s = times(sold.shape, tops / slowdown, gb_per_s / slowdown, link_s=0.15)
    assert fill_s < sold.fill_bound_s < times(sold.shape, tops / 2, gb_per_s)[0]
    assert sweep_s < sold.sweep_bound_s


def test_a_3090_passes_as_a_4090_but_neither_at_its_figures_nor_confirmed():
    fill_s, sweep_s = times(RTX_4090.shape, *CARDS["RTX-3090"][1:])
    assert fill_s < RTX_4090.fill_bound_s
    assert sweep_s < RTX_4090.sweep_bound_s
    assert "RTX-3090" in could_be("RTX-4090", proved_by(RTX_4090.shape, fill_s, sweep_s), CLASSES)
    real = honest_figures("RTX-4090")
    assert could_be("RTX-4090", real, CLASSES) == []
    sold = promised(RTX_4090, real, WARM_SLACK)
    assert fill_s > sold.fill_bound_s
    assert timed_pulse(sold)[0].blocks > 1.5 * timed_pulse(RTX_4090)[0].blocks


def test_a_promise_never_loosens_a_class_and_never_binds_the_cpu():
    assert promised(H100, Proved(1, 1, 1), WARM_SLACK) == promised(H100, Proved(0, 0, 0), 0) == H100
    assert promised(CLASSES["cpu"], Proved(1, 1e3, 1e3), 0) == CLASSES["cpu"]


def test_no_cards_datasheet_peak_confirms_a_dearer_one():
    assert {card.name for card in NAMED} == {c.name for c in CLASSES.values() if not c.unnamed} - {"cpu"}
    for card, dearer in product(NAMED, NAMED):
        if card.price < dearer.price:
            assert card.name in could_be(dearer.name, Proved(card.memory_gb, *card.peak), CLASSES)


def test_names_at_the_measured_figures():
    assert could_be("H100-SXM", honest_figures("H100-SXM", 0.4, 3), CLASSES) == []
    assert could_be("H200", Proved(129, 1370, 4500), CLASSES) == ["MI300X", "H200-NVL"]
    assert could_be("CUDA-80GB", honest_figures("H100-SXM"), CLASSES) is None
    # Our prover gets little from a T4, but another program would get its int8 peak.
    assert "T4" in could_be("RTX-A4000", Proved(10, 100, 250), CLASSES)
