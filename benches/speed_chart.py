"""Draws the README's chart from the figures in docs/assurance/performance.md.

python benches/speed_chart.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
TIMES = "\N{MULTIPLICATION SIGN}"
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


def main():
    page = (DOCS / "assurance/performance.md").read_text("utf-8")
    jobs, peers, places = zip(*BARS, strict=True)
    shown = [ratio(page, words) for words in places]
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(jobs, [float(each.replace(",", "")) - 1 for each in shown], left=1)
    labels = [f"{each}{TIMES}  {peer}" for each, peer in zip(shown, peers, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set(xscale="log", xlim=(1, 3e5), xlabel="Times as fast as the fastest peer (log scale)")
    axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=130)


if __name__ == "__main__":
    main()
