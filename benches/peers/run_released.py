"""Times a job in tirai 0.1.0: python run_released.py mic|privbc|auto|sample TABLE.arrow"""

import json
import sys
import time
from functools import partial

import polars as pl
import tirai

job, frame = sys.argv[1], pl.read_ipc(sys.argv[2])
fit = partial(tirai.synth.fit, frame, epsilon=1, method="auto" if job == "auto" else "privbc")
if job == "mic":
    start = time.process_time()
    value = tirai.mic(frame)[0, -1]
    print(json.dumps([time.process_time() - start, value]))
else:
    work, times = partial(fit().sample, len(frame)) if job == "sample" else fit, []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(json.dumps(min(times)))
