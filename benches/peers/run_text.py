"""Times Presidio's pattern recognizers, or a Transformers pipeline, on a JSON file of texts."""

import json
import sys
import time
from pathlib import Path


def timed(job, texts):
    job(texts[:8])
    start = time.perf_counter()
    job(texts)
    return time.perf_counter() - start


def presidio(texts):
    import tldextract
    from presidio_analyzer import RecognizerRegistry
    from presidio_analyzer.predefined_recognizers import SpacyRecognizer

    # By default it would download the list of domains that it also ships with.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    registry = RecognizerRegistry()
    registry.load_predefined_recognizers(languages=["en"])
    recognizers = [each for each in registry.recognizers if not isinstance(each, SpacyRecognizer)]

    def job(some):
        return [[r.analyze(t, r.supported_entities, None) for r in recognizers] for t in some]

    return {"Presidio": timed(job, texts)}


def transformers(texts, model):
    from transformers import pipeline

    label = pipeline("token-classification", model, aggregation_strategy="first", device="cpu")
    return {
        "one at a time": timed(label, texts),
        "batches of 16": timed(lambda some: label(some, batch_size=16), texts),
        "sorted batches": timed(lambda some: label(sorted(some, key=len), batch_size=16), texts),
    }


peer, path, *more = sys.argv[1:]
texts = json.loads(Path(path).read_text())
print(json.dumps({"presidio": presidio, "transformers": transformers}[peer](texts, *more)))
