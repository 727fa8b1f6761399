"""A count and a mean by region over a join, with SmartNoise SQL on pandas.

Arguments: Parquet files of users and events, the most rows of a person, and the number of runs.
Prints the least seconds of a query alone, and each run's rows, at epsilon 1 in all.
"""

import json
import sys
import time

import pandas as pd
from snsql import Privacy, from_df

QUERY = "SELECT region, COUNT(*) AS n, AVG(amount) AS mean FROM shop.events GROUP BY region"


def run(users, events, max_rows):
    table = {
        "max_ids": max_rows,
        "censor_dims": False,
        "user_id": {"type": "int", "private_id": True},
        "region": {"type": "string"},
        "amount": {"type": "float", "lower": 0.0, "upper": 100.0},
    }
    metadata = {"": {"shop": {"events": table}}}
    start = time.perf_counter()
    # Its reader of frames takes one table, so pandas makes the join.
    joined = events.merge(users, left_on="user_id", right_on="id").drop(columns="id")
    # Its epsilon is for each noisy column, so that is scaled until the whole query costs 1.
    reader = from_df(joined, privacy=Privacy(epsilon=1.0, delta=1e-9), metadata=metadata)
    seconds = time.perf_counter() - start
    reader.privacy.epsilon /= reader.get_privacy_cost(QUERY)[0]
    start = time.perf_counter()
    rows = reader.execute(QUERY)[1:]
    return seconds + time.perf_counter() - start, sorted(rows), reader.get_privacy_cost(QUERY)[0]


if __name__ == "__main__":
    frames = [pd.read_parquet(path) for path in sys.argv[1:3]]
    seconds, answers, costs = zip(
        *(run(*frames, int(sys.argv[3])) for _ in range(int(sys.argv[4]))), strict=True
    )
    print(json.dumps({"seconds": min(seconds), "answers": answers, "epsilon": max(costs)}))
