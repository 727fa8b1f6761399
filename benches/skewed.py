"""Tables of skewed activity, and how often automatic limits give intervals that hold the truth.

Run as a script, it prints the figures as JSON, so that another version of tirai can give its own.
"""

import json
import sys
import warnings

import numpy as np
import polars as pl
import tirai

ACTIVITY = {
    "Pareto 1.3": lambda random, people: np.ceil(random.pareto(1.3, people)),
    "Pareto 2": lambda random, people: np.ceil(3 * random.pareto(2, people)),
    "lognormal": lambda random, people: np.ceil(random.lognormal(1, 1.2, people)),
    "geometric": lambda random, people: random.geometric(0.2, people),
}
GROUPS = 200


def events(activity, people):
    """Pages are as popular as Zipf's law has it, and a third of a person's rows are on one."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(people), ACTIVITY[activity](random, people).astype(int))
    chances = 1 / np.arange(1, GROUPS + 1)
    favourite, page = (
        random.choice(GROUPS, n, p=chances / chances.sum()) for n in (people, len(who))
    )
    page = np.where(random.random(len(who)) < 1 / 3, favourite[who], page)
    return pl.DataFrame({"who": who, "page": page, "amount": random.lognormal(3, 0.8, len(who))})


def queries(rows):
    """Each query's keys, the groups that are scored, its statistic, and the truth."""
    truth = (
        rows.group_by("page").agg(pl.len(), pl.col("amount").sum(), pl.n_unique("who")).sort("page")
    )
    counts, sums, people = (truth[name].to_numpy() for name in ("len", "amount", "who"))
    count, total = tirai.count(), tirai.sum("amount", bounds="auto")
    return {
        "one count": ("", 1, count, [counts.sum()]),
        "ten listed counts": (range(10), 10, count, counts),
        "the top ten of 200 listed counts": (range(GROUPS), 10, count, counts),
        "the top ten selected counts": (None, 10, count, counts),
        "ten listed sums": (range(10), 10, total, sums),
        "ten listed counts of people": (range(10), 10, tirai.count_people(), people),
    }


def figures(activity, people, epsilon, runs):
    """For each query: the share of intervals that hold, and the errors and widths as shares."""
    rows, found = events(activity, people), {}
    table = tirai.private(
        rows, tirai.Budget(1e9, 0.1), person="who", max_groups="auto", max_rows="auto"
    )
    for name, (keys, scored, statistic, truth) in queries(rows).items():
        groups = table if keys == "" else table.group_by("page", keys=keys)
        with warnings.catch_warnings(action="ignore"):
            answers = pl.concat(
                groups.agg(statistic.alias("x"), epsilon=epsilon, seed=run).head(scored)
                for run in range(runs)
            )
        true = np.array(truth, float)[answers["page"].to_numpy() if keys != "" else 0]
        value, low, high = (answers[each].to_numpy() for each in ("x", "x_low", "x_high"))
        found[name] = {
            "held": float(np.mean((low <= true) & (true <= high))),
            "error": float(np.sqrt(np.mean((value - true) ** 2)) / np.mean(true)),
            "width": float(np.median(high - low) / np.mean(true)),
        }
    return found


def beside_huge_people(huge, runs):
    """Counts the rows of 10,000 people who have a few, and of some who have 1,000 to 3,000.

    Gives the shares of the intervals that hold the uncut count, and the one that they state.
    """
    random = np.random.default_rng(0)
    sizes = np.append(random.geometric(0.3, 10_000), random.integers(1000, 3000, huge))
    rows = pl.DataFrame({"who": np.arange(len(sizes)).repeat(sizes)})
    table, held = tirai.private(rows, tirai.Budget(runs), person="who", max_rows="auto"), []
    for run in range(runs):
        answer = table.agg(tirai.count(), epsilon=1, seed=run)
        (_, low, high), most = answer.row(0), answer.guarantee.covered["max_rows"]
        held.append([low <= each.sum() <= high for each in (sizes, sizes.clip(max=most))])
    return np.mean(held, axis=0)


if __name__ == "__main__":
    print(json.dumps({each: figures(each, *map(json.loads, sys.argv[1:])) for each in ACTIVITY}))
