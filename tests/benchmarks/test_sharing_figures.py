"""The benchmark's statistics and report, and the docs that quote them."""

import json
import math
from functools import partial
from pathlib import Path

import pytest

from tests.benchmarks.sharing import chart, report
from tests.benchmarks.sharing.figures import measure, summarise
from tests.benchmarks.sharing.parts import PARTS

DOCS = Path(__file__).parents[2] / "docs"
FOLDER = Path(__file__).with_name("sharing") / "results"
PAGE = FOLDER.with_name("README.md")
RESULTS = report.load(FOLDER)


def row(*runs, **case):
    return {**case, "runs": runs, "summary": summarise(runs)}


def prose():
    return " ".join(PAGE.read_text().split())


def median_of(part, key="perSecond", **case):
    case = {"mode": "time-slicing", "inFlight": 64, "clients": 1, "textsPerRequest": 1, "delayMs": 0} | case
    (found,) = (
        each for each in RESULTS[part]["rows"] if all(each.get(name, case[name]) == case[name] for name in case)
    )
    return found["summary"][key]["median"]


def test_tenants_add_up_and_warm_up_does_not_count():
    every_10_ms, every_40_ms = [-5, *(n / 100 for n in range(201))], [n / 25 for n in range(51)]
    assert measure([every_10_ms, every_40_ms], 0, 2) == {
        "perSecond": 125,
        "p50Ms": 10,
        "p99Ms": 40,
        "maxMs": 40,
        "requests": 250,
    }


def test_p99_is_the_99th_of_100():
    times = [sum(range(n + 1)) / 1000 for n in range(101)]  # the requests take 1, 2, ... 100 ms
    run = measure([times], 0, times[-1])
    assert (run["p50Ms"], run["p99Ms"], run["maxMs"]) == (50, 99, 100)


def test_a_stall_across_the_window_counts_in_full_as_latency_and_in_part_as_work():
    run = measure([[0, 0.5, 4.5]], 0, 1)
    assert (run["perSecond"], run["maxMs"]) == (pytest.approx(1 + 0.5 / 4, abs=0.01), 4000)


def test_no_answer_is_a_failure_not_a_zero():
    assert measure([[0.0]], 0, 1) == {"failure": "no request was answered"}


def test_the_summary_has_the_median_and_range_of_numbers_only():
    runs = [{"perSecond": value, "canGrow": True} for value in (90, 200, 100)] + [{"failure": "hung"}]
    assert summarise(runs) == {"perSecond": {"median": 100, "min": 90, "max": 200}}


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([{"x": 2000}, {"x": 1860}, {"x": 2010}], "2,000 ±7%"),
        ([{"x": 0.5}, {"x": 0.5}, {"x": 0.501}], "0.50 ±1%"),
        ([{"x": 12}, {"failure": "hung"}], "12.0 ±0% (1 of 2 failed)"),
        ([{"failure": "hung"}], "failed"),
    ],
)
def test_a_figure_hides_neither_spread_nor_failure(runs, expected):
    assert report.figure(row(*runs), "x") == expected


def test_more_tenants_than_mig_instances_read_not_measured():
    run = {"perSecond": 100, "p50Ms": 1, "p99Ms": 2}
    rows = [row(run, mode=mode, model="small", tenants=n) for mode, n in (("mig", 7), ("mps", 7), ("mps", 16))]
    header, _, seven, sixteen = report.TABLES["density"]({"measured": ["mig", "mps"], "rows": rows}).splitlines()
    assert header.startswith("| Model | Tenants | MPS per second | MIG per second |")
    assert seven.startswith("| Small | 7 | 100 ±0% | 100 ±0% |")
    assert sixteen.startswith("| Small | 16 | 100 ±0% | not measured |")


@pytest.mark.parametrize("part", PARTS)
def test_the_results_have_repeats_and_the_docs_give_their_conditions(part):
    for each in RESULTS[part]["rows"]:
        assert len(each["runs"]) >= 3
        assert each["summary"] == summarise(each["runs"])
    assert " ".join(report.conditions(RESULTS[part]).splitlines()[:2]) in prose()
    assert RESULTS[part]["notMeasured"].keys() == {"mig"}


@pytest.mark.parametrize("part", ["triton-tokens", "triton-texts", "triton-rag", "isolation"])
def test_the_docs_quote_the_results(part):
    assert report.TABLES[part](RESULTS[part]) in PAGE.read_text()


def test_the_docs_gains_for_tokens_follow_from_the_results():
    median = partial(median_of, "triton-tokens")
    unbatched, best = {"servers": 1, "batch": 1}, {"servers": 4, "batch": 64, "inFlight": 256}
    gain, at_64 = (median(**case) / median(**unbatched) for case in (best, {"servers": 4, "batch": 64, "mode": "mps"}))
    assert f"served up to {gain:.0f} times as much at a lower p99, or {at_64:.1f} times with the same 64" in prose()
    assert median("p99Ms", **best) < median("p99Ms", **unbatched)
    assert f"holds them to {median(**best) / median(servers=0):.0%} of the bare GPU" in prose()

    mps = [
        median(mode="mps", servers=4, batch=batch, inFlight=count) / median(servers=4, batch=batch, inFlight=count)
        for batch, count in ((1, 64), (64, 64), (64, 256))
    ]
    assert f"MPS served {mps[0]:.1f} times what time-slicing did without batching" in prose()
    assert f"it served {mps[1]:.1f} times as much at 64 in flight, and {mps[2]:.1f} times at 256" in prose()


def test_the_clients_were_not_the_limit():
    median = partial(median_of, "triton-tokens", servers=4, batch=64)
    change = max(
        abs(median(mode=mode, inFlight=count, clients=2) / median(mode=mode, inFlight=count) - 1)
        for mode in ("time-slicing", "mps")
        for count in (64, 256)
    )
    assert f"changed that by at most {math.ceil(100 * change)}%" in prose()


def test_the_docs_gains_for_texts_follow_from_the_results():
    tuned = partial(median_of, "triton-texts", servers=4, inFlight=256)
    unbatched = partial(median_of, "triton-texts", servers=1, batch=1)
    single, several = (tuned(textsPerRequest=count) / unbatched() for count in (1, 8))
    assert f"served {single:.1f} times as much, and {several:.0f} times with 8 texts" in prose()
    assert tuned("p99Ms") < unbatched("p99Ms")
    assert f"at {single:.1f} times they kept {tuned('busyCpus') - tuned('clientCpus'):.0f} CPUs busy" in prose()


def test_the_docs_ratios_follow_from_the_results():
    def served(model, mode, tenants):
        points = chart.line(RESULTS["density"], model, mode, "perSecond")
        return next(median for count, median, _, _ in points if count == tenants)

    page = prose()
    gains = [served("small", "mps", tenants) / served("small", "time-slicing", tenants) for tenants in (4, 16)]
    loss = 1 - served("small", "time-slicing", 4) / served("small", "time-slicing", 1)
    assert "MPS served {:.0f} times as much with 4 tenants and {:.0f} times with 16".format(*gains) in page
    assert f"time-slicing lowered the total by {loss:.0%}" in page


def test_the_docs_also_quote_the_other_isolation_run():
    rows = json.loads((FOLDER / "isolation-other-run.json").read_text())["rows"]
    (runs,) = (each["runs"] for each in rows if (each["mode"], each["neighbour"]) == ("mps", "is killed"))
    failures = sum("failure" in run for run in runs)
    assert f"the MPS tenant failed in {failures} of {len(runs)}" in PAGE.read_text()


def test_the_chart_was_drawn_from_these_results():
    assert chart.fingerprint(RESULTS).encode() in (DOCS / "images/sharing.png").read_bytes()
