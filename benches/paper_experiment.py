"""The PrivBC paper's experiment. Writes its table, and its plots into docs/images.

python benches/paper_experiment.py

Each run splits the table 80/20, and synthesizes the larger part under pure epsilon-DP as the paper
does. "As published" is NOT private: it is here to show what soundness costs.
"""

import time
import warnings
from fractions import Fraction
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import polars as pl
import tables
import tirai
from classifiers import misclassification, tasks
from learning_baselines import local_dp, private_erm
from matplotlib.figure import Figure
from stages import prepared, sampled
from tirai import _core
from tirai.synth._methods.privbc import cluster_columns, fit_related, noisy_mic, relation_matrix

TABLES = {"NLTCS": "nltcs", "ACS": "acs", "Adult": "adult-coded", "PUMS": "pums-coded"}
EPSILONS = [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]
RUNS, DEGREE = 10, 3
FIELDS = {"table": str, "method": str, "epsilon": float, "degree": int} | dict.fromkeys(
    ["error", "misclassification", "seconds"], float
)
IMAGES = Path(__file__).parents[1] / "docs" / "images"
KEPT = Path(__file__).parents[1] / ".peers" / "runs"


def offered(method, train, domain, epsilon, degree):
    options = {"epsilon": epsilon, "delta": 0, "method": method, "degree": degree}
    return tirai.synthesize(train, rows=len(train), schema=tables.schema(domain), **options)


def privbr(train, domain, epsilon, degree):
    """PrivBC's filter, with all columns in one cluster."""
    table, share = prepared(train, domain, Fraction(str(epsilon)), Fraction(0))
    for_dependence, *rest = share.split(0.05, 0.2, 0.75)
    related = relation_matrix(noisy_mic(table, for_dependence), np.zeros(train.width, int))
    return sampled(table, fit_related(table, related, rest, [], degree, 300_000))


def as_published(train, domain, epsilon, degree):
    """Clusters and filters by the exact MIC, free of charge, and never links two clusters."""
    table, share = prepared(train, domain, Fraction(str(epsilon)), Fraction(0))
    dependence = tirai.mic(train).drop("column").to_numpy() * (1 - np.eye(train.width))
    clusters = cluster_columns(dependence)
    related = relation_matrix(dependence, clusters) & np.equal.outer(clusters, clusters)
    structure = 0.1 if epsilon <= 0.1 else 0.3
    shares = share.split(structure, 1 - structure)
    return sampled(table, fit_related(table, related, shares, [], degree, 300_000))


METHODS = {
    "PrivBC": partial(offered, "privbc"),
    "PrivBayes": partial(offered, "privbayes"),
    "PrivBR": privbr,
    "PrivBC as published (not private)": as_published,
}


def marginal_error(real, copy, domain):
    """The mean total variation distance of all two-way marginals."""
    sizes, pairs = [domain[name] for name in real.columns], list(combinations(range(real.width), 2))
    ours, theirs = (
        _core.Table([c.to_numpy().astype(np.uint16) for c in side], sizes).count(pairs) / len(side)
        for side in (real, copy)
    )
    return float(np.abs(ours - theirs).sum() / 2 / len(pairs))


def splits(real):
    for run in range(RUNS):
        shuffled = real.sample(fraction=1, shuffle=True, seed=run)
        yield shuffled[len(real) // 5 :], shuffled[: len(real) // 5]


def classify(title):
    """The baselines that give classifiers and no table."""
    real, domain = tables.coded(TABLES[title])
    return [
        (title, name, epsilon, DEGREE, 0.0, baseline(*split, domain, tasks(real), epsilon), None)
        for split in splits(real)
        for name, baseline in {"PrivateERM": private_erm, "Local DP": local_dp}.items()
        for epsilon in EPSILONS
    ]


def synthesize(title):
    real, domain = tables.coded(TABLES[title])
    targets, rows = tasks(real), []
    for train, test in splits(real):
        wrong = partial(misclassification, test=test, domain=domain, targets=targets)
        best = wrong(train)
        rows += [(title, "No privacy", epsilon, DEGREE, 0.0, best, None) for epsilon in EPSILONS]
        for (name, method), epsilon in product(METHODS.items(), EPSILONS):
            for degree in (DEGREE, 2) if epsilon == EPSILONS[-1] else (DEGREE,):
                start = time.process_time()
                copy = method(train, domain, epsilon, degree)
                seconds = time.process_time() - start
                scores = marginal_error(train, copy, domain), wrong(copy)
                rows.append((title, name, epsilon, degree, *scores, seconds))
    return rows


def plot(results, measured, label):
    figure = Figure((12, 3.6), layout="constrained")
    shown = results.filter(pl.col("degree") == DEGREE, pl.col(measured) > 0)
    for axes, title in zip(figure.subplots(1, len(TABLES)), TABLES, strict=True):
        for number, name in enumerate(results["method"].unique(maintain_order=True)):
            runs = shown.filter(table=title, method=name).group_by("epsilon")
            line = runs.agg(mean=pl.mean(measured), spread=pl.std(measured)).sort("epsilon")
            if len(line):
                axes.errorbar(*line, marker="o", ms=3, capsize=2, label=name, color=f"C{number}")
        axes.set(title=title, xscale="log", xlabel="ε")
        axes.set_xticks(EPSILONS, EPSILONS)
        axes.minorticks_off()
    figure.axes[0].set_ylabel(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(IMAGES / f"privbc-{measured}.png", dpi=80)


def main():
    warnings.simplefilter("ignore", UserWarning)
    KEPT.mkdir(parents=True, exist_ok=True)
    IMAGES.mkdir(exist_ok=True)
    # A table takes minutes, so each is kept. Delete its file to measure it again.
    parts = []
    for job, title in product((synthesize, classify), TABLES):
        file = KEPT / f"paper-{job.__name__}-{title}.csv"
        if not file.exists():
            pl.DataFrame(job(title), FIELDS, orient="row").write_csv(file)
        parts.append(pl.read_csv(file, schema=pl.Schema(FIELDS)))
    results = pl.concat(parts)
    plot(results, "error", "two-way marginal error")
    plot(results, "misclassification", "SVM misclassification")
    at_three, timed = pl.col("degree") == DEGREE, pl.col("epsilon") == EPSILONS[-1]
    summary = results.group_by("table", "method", maintain_order=True).agg(
        pl.col("error", "misclassification").filter(at_three).mean(),
        *(pl.col("seconds").filter(timed, degree=d).mean().alias(f"s at {d}") for d in (2, 3)),
    )
    with pl.Config(tbl_rows=-1, float_precision=4, fmt_str_lengths=40):
        print(summary)


if __name__ == "__main__":
    main()
