"""Draws the README's chart from the figures in docs/assurance/performance.md.

python benches/speed_chart.py
"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
TIMES = "\N{MULTIPLICATION SIGN}"
# Whole commands, each with its peer, and the words on the page whose next ratio is the command's.
COMMANDS = [
    ("tirai risk, Parquet", "as fast as DuckDB", "| `tirai risk`, Parquet |"),
    ("tirai risk, CSV", "as fast as DuckDB", "| `tirai risk`, CSV |"),
    ("tirai anonymize, Parquet", "as long as Polars' copy", "| `tirai anonymize`, Parquet to"),
    ("tirai anonymize, CSV", "as long as Polars' copy", "| `tirai anonymize`, CSV to"),
    ("tirai release, Parquet", "as long as Polars' copy", "| `tirai release`, Parquet to"),
]
# Each job, its fastest peer, and the words on the page whose next ratio is the job's.
BARS = [
    ("Risk of 200M rows on disk", "DuckDB", "| `risk`, 4 coarse columns |"),
    ("k of 10M rows", "the best of Polars and DuckDB", "| 5 integers |"),
    ("Safe noise on 10M floats", "NumPy, which is unsafe", "| 10M floats"),
    ("Tokens for 10M IDs", "a loop over hmac", "| Tokens for 10M"),
    ("DP-SGD on Adult", "Opacus, fed by hand", "as fast as Opacus, or"),
    ("Anonymizing Adult", "anjana", "| Optimal on ARX's Adult"),
    ("DP count and mean, 10M rows", "OpenDP", "By person, tirai is"),
    ("A synthetic Adult", "dpmm's PrivBayes", "| PrivBC on coded Adult"),
]


def ratio(page, words):
    return re.search(rf"([\d,.]+){TIMES}", page[page.index(words) :])[1]


def draw_commands(axes, page):
    """Seconds, since a copy does less than the command that it is timed beside."""
    jobs, peers, places = zip(*COMMANDS, strict=True)
    rows = [page[page.index(words) :].partition("\n")[0].split("|") for words in places]
    ours, theirs = ([float(re.search(r"([\d.]+) s", row[at])[1]) for row in rows] for at in (2, 3))
    at = np.arange(len(jobs))
    bars = axes.barh(at - 0.2, ours, 0.4, label="tirai")
    axes.barh(at + 0.2, theirs, 0.4, color="silver", label="the peer at its fastest")
    ratios = (ratio(page, words) for words in places)
    labels = [f"{each}{TIMES} {peer}" for each, peer in zip(ratios, peers, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(at, jobs)
    axes.set(xlim=(0, 1.75 * max(ours)), xlabel="Seconds for the whole process (less is better)")
    axes.set_title("From file to file, 10M rows", loc="left")
    axes.legend(loc="upper right", frameon=False)


def draw_kernels(axes, page):
    jobs, peers, places = zip(*BARS, strict=True)
    shown = [ratio(page, words) for words in places]
    bars = axes.barh(jobs, [float(each.replace(",", "")) - 1 for each in shown], left=1)
    labels = [f"{each}{TIMES}  {peer}" for each, peer in zip(shown, peers, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set(xscale="log", xlim=(1, 3e5), xlabel="Times as fast as the fastest peer (log scale)")
    axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
    axes.minorticks_off()
    axes.set_title("Within a process", loc="left")


def main():
    page = (DOCS / "assurance/performance.md").read_text("utf-8")
    figure = Figure(figsize=(8, 5.8), layout="constrained")
    for axes, draw in zip(figure.subplots(2), (draw_commands, draw_kernels), strict=True):
        draw(axes, page)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=130)


if __name__ == "__main__":
    main()
