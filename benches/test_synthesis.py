"""Synthesis beside dpmm, whose slow runs `synth_peers.py` makes once and keeps."""

import json
import runpy
from fractions import Fraction
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tables
import tirai
from classifiers import misclassification, tasks
from stages import prepared, sampled
from synth_peers import kept
from tirai.synth._methods.aim import fit_aim
from tirai.synth._methods.privbc import cluster_columns, noisy_mic, relation_matrix

CODED = ["nltcs", "acs", "adult-coded", "pums-coded"]


def copy_of(name, epsilon=1, **options):
    real, domain = tables.coded(name)
    schema = tables.schema(domain)
    return tirai.synthesize(real, rows=len(real), epsilon=epsilon, schema=schema, **options)


def error(name, *copies):
    return np.mean([tirai.synth.evaluate(tables.coded(name)[0], c).three_way for c in copies])


def finished(method, name, epsilon):
    seconds, copy = kept(method, name, epsilon)
    if copy is None:
        pytest.skip(f"Run: python benches/synth_peers.py {method} {name} {epsilon}")
    return seconds, copy


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
@pytest.mark.parametrize("name", CODED)
def test_three_way_error(figure, name, epsilon):
    ours = error(name, *(copy_of(name, epsilon) for _ in range(3)))
    figure("tirai", ours)
    for method, most in {"AIM": 1.05, "MST": 1, "PrivBayes": 1}.items():
        if (copy := kept(method, name, epsilon)[1]) is not None:
            theirs = error(name, copy)
            figure(f"of {method}'s", ours / theirs, at_most=most, note=f"{method} {theirs:.4f}")


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
@pytest.mark.parametrize("name", CODED)
def test_time_against_aim(race, name, epsilon):
    """A run that was stopped counts with its limit, so the ratio is then a lower bound."""
    seconds, copy = kept("AIM", name, epsilon)
    if seconds is None:
        finished("AIM", name, epsilon)
    peers = {"AIM" if copy is not None else "AIM, stopped at": seconds}
    race(lambda: copy_of(name, epsilon), peers, faster=30, rounds=2)


@pytest.mark.parametrize(("name", "epsilon"), [("nltcs", 0.03), ("adult-coded", 0.1)])
def test_more_cases_against_aim(race, figure, name, epsilon):
    seconds, copy = finished("AIM", name, epsilon)
    ours, theirs = error(name, *(copy_of(name, epsilon) for _ in range(5))), error(name, copy)
    figure("of AIM's error", ours / theirs, at_most=1.05, note=f"{ours:.4f}, AIM {theirs:.4f}")
    race(lambda: copy_of(name, epsilon), {"AIM": seconds}, faster=30, rounds=2)


@pytest.mark.parametrize(("epsilon", "least"), [(1, 875), (10, 935), (1000, 960)])
@pytest.mark.filterwarnings("ignore:Too sparse to learn")
def test_nist_national(figure, epsilon, least):
    """NIST's k-marginal score of 21 columns. Its scorer lies in `tools`, beside the data."""
    scorer = runpy.run_path(str(tables.path("../tools/nist_score.py")))
    real = pl.read_parquet(tables.path("nist/national2019.parquet"), columns=scorer["SIMPLE"])
    domains = json.loads(tables.path("nist/domains.json").read_text())
    facts = {name: (domains["all"] | domains["national2019"])[name] for name in real.columns}
    schema = {n: tirai.Bounds(**f) if isinstance(f, dict) else f for n, f in facts.items()}
    copies = [tirai.synthesize(real, epsilon=epsilon, delta=1e-5, schema=schema) for _ in range(5)]
    lost = 1000 - np.mean([scorer["k_marginal"](real, copy) for copy in copies])
    figure("points below 1000", lost, at_most=1000 - least)
    if epsilon >= 10:
        broken = np.mean([scorer["inconsistencies"](copy)["age"] / len(copy) for copy in copies])
        figure("rows that break an age rule", broken, at_most=0.005)


@pytest.mark.parametrize("name", CODED)
def test_misclassification(figure, name):
    """dpmm was fitted on the whole table, so ours is too, and both are tested on it."""
    real, domain = tables.coded(name)

    def wrong(*copies):
        return np.mean([misclassification(copy, real, domain, tasks(real)) for copy in copies])

    ours, theirs = (
        wrong(*(copy_of(name) for _ in range(3))),
        wrong(finished("PrivBayes", name, 1)[1]),
    )
    own = wrong(*(copy_of(name, method="privbayes") for _ in range(3)))
    note = f"auto {ours:.4f}, dpmm {theirs:.4f}, our PrivBayes {own:.4f}, real {wrong(real):.4f}"
    figure("of dpmm's PrivBayes", ours / theirs, at_most=1 - 0.126, note=note)


def test_privbc_against_dpmm(race, figure):
    seconds, copy = finished("PrivBayes", "adult-coded", 1)
    ours = error("adult-coded", *(copy_of("adult-coded", method="privbc") for _ in range(5)))
    figure("error", ours, at_most=error("adult-coded", copy))
    race(lambda: copy_of("adult-coded", method="privbc"), {"dpmm": seconds}, faster=100)


@pytest.mark.parametrize("name", ["acs", "pums-coded"])
def test_privbc_against_our_privbayes(race, figure, name):
    """Each at its default degree. The paper's experiment has them at equal degrees."""
    ours, theirs = (
        error(name, *(copy_of(name, method=method) for _ in range(10)))
        for method in ("privbc", "privbayes")
    )
    figure("error", ours, at_most=theirs)
    peers = {"PrivBayes": lambda: copy_of(name, method="privbayes")}
    race(lambda: copy_of(name, method="privbc"), peers, within=0.7, rounds=3)


@pytest.mark.filterwarnings("ignore:Too sparse")
@pytest.mark.parametrize(("rows", "width"), [(1_000_000, 50), (70_000, 200)])
def test_large_tables(race, figure, peak, rows, width):
    """Nothing is declared. The memory includes the table's own."""
    peers, frame = (
        {"MST on Adult": finished("MST", "adult-coded", 1)[0]},
        tables.linked(rows, width),
    )
    race(lambda: tirai.synthesize(frame, epsilon=1), peers, faster=1, rounds=1)
    used = peak(f"frame = tables.linked({rows}, {width})", "tirai.synthesize(frame, epsilon=1)")
    figure("GB", (used + tables.size(frame)) / 1e9, at_most=2)


@pytest.mark.parametrize("name", CODED)
def test_pruning_aim_by_clusters(figure, name):
    """Why `auto` does not prune: only sets in which each column has a relative are candidates."""

    def pruned():
        table, share = prepared(*tables.coded(name), Fraction(1), Fraction(1, 10**9))
        dependence = noisy_mic(table, share.take(0.05))
        related = relation_matrix(dependence, cluster_columns(dependence))

        def admits(marginal):
            pairs = [pair for pair in combinations(marginal, 2) if related[pair]]
            return {column for pair in pairs for column in pair} == set(marginal)

        return sampled(table, fit_aim(table, share, [], [], None, admits))

    plain = error(name, *(copy_of(name) for _ in range(3)))
    figure("error, pruned over plain", error(name, pruned(), pruned(), pruned()) / plain)


@pytest.mark.filterwarnings("ignore:Too sparse")
@pytest.mark.parametrize(("step", "target"), [("privbc", 6), ("auto", 4), ("sample", 5)])
def test_ten_million_rows(race, peer, step, target, tmp_path):
    """Nine columns with strings and nulls, of which nothing is declared."""
    frame = tables.real("census")[:, :9]
    method = "privbc" if step == "sample" else step
    fit = partial(tirai.synth.fit, frame, epsilon=1, method=method, unit="row")
    ours = partial(fit().sample, len(frame)) if step == "sample" else fit
    frame.write_ipc(tmp_path / "rows.arrow")
    released = peer("released", "run_released.py", step, tmp_path / "rows.arrow")
    race(ours, {"version 0.1.0": released}, faster=target, rounds=2)


def test_the_duration_of_the_clinics_visits(figure):
    encounters = pl.read_csv(tables.path("clinic/encounters.csv"), try_parse_dates=True)
    real = pl.concat([encounters["START", "STOP", "ENCOUNTERCLASS", "TOTAL_CLAIM_COST"]] * 50)
    median = (pl.col("STOP") - pl.col("START")).dt.total_seconds().median()
    copies = (tirai.synthesize(real, epsilon=3, unit="row") for _ in range(5))
    errors = [abs(c.select(median).item() / real.select(median).item() - 1) for c in copies]
    figure("relative error of the median", np.mean(errors), at_most=0.25)


@pytest.mark.parametrize("tail", ["pareto", "lognormal", "student"])
def test_the_correlation_of_heavy_tails(figure, tail):
    """Two columns that follow each other, beside six that do not."""
    random, rows = np.random.default_rng(0), 300_000
    noise = random.normal(size=rows)
    if tail == "lognormal":
        x = random.lognormal(7, 1, rows)
        y = x * np.exp(0.35 * noise) / 5
    else:
        x = (
            random.pareto(2.2, rows).clip(0, 100)
            if tail == "pareto"
            else random.standard_t(3, rows)
        )
        y = x + 0.44 * x.std() * noise
    real = pl.DataFrame(random.choice(list("abcde"), (rows, 6))).with_columns(x=x, y=y)
    found = [tirai.synthesize(real, epsilon=1).select(pl.corr("x", "y")).item() for _ in range(5)]
    figure("error", abs(np.mean(found) - np.corrcoef(x, y)[0, 1]), at_most=0.05)
