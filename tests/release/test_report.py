import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import tirai

HERE = Path(__file__).parent
NASTY = "<script>document.title='run'</script>"
IMAGE = '"><img src=x onerror="document.title=\'run\'">{{ 7 * 7 }}'


@pytest.fixture
def result(release, people):
    frame = people.rename({"zip": NASTY, "name": IMAGE}).with_columns(
        ward=pl.Series(["Zanzibar"] * 200 + [f"Rare{n}" for n in range(100)])
    )
    columns = {"id": {"as": "token", "domain": NASTY}, "diagnosis": "sensitive"}
    columns |= dict.fromkeys([NASTY, "ward", "birth_date"], "quasi")
    terms = {"k": 7, "max_suppression": 0.2}
    return release(frame, columns, person="id", anonymize=terms, top={"output": "out"})


def test_each_page_has_its_twin_and_only_the_approvers_names_a_few_common_values(result, people):
    cells = pl.concat(people.drop("sex", "score").cast(pl.String)).to_list()
    for report, stem in ((result.recipient, "out/report"), (result.approver, "out-approval")):
        page, twin = (Path(stem + ending).read_text("utf-8") for ending in (".html", ".json"))
        assert (page, json.loads(twin)) == (report.html(), report.data)
        text = (page + twin).replace(report.data["tables"][0]["sha256"], "")
        # Each of these is held by far more than k released people.
        common = {*people["zip"], "Zanzibar"} if report is result.approver else set()
        hidden = {*cells, "Zanzibar", "Rare1"} - common
        assert not pl.Series([text]).str.contains_any(list(hidden)).any()


def test_the_recipients_report_does_not_depend_on_what_was_left_out(release, people):
    def reports(frame):
        retention = {"column": "birth_date", "years": 200}
        columns = {"sex": "quasi", "score": "keep"}
        made = release(frame, columns, anonymize={"k": 5}, retention=retention)
        return made.recipient.html(), made.approver.html()

    undated = people.head(17).with_columns(birth_date=None)
    ours, theirs = reports(people), reports(pl.concat([people, undated]).with_columns(hiv=True))
    assert ours[0] == theirs[0]
    assert ours[1] != theirs[1]


def test_class_sizes_before_and_after_match_a_recount(result, people):
    def members(frame, band):
        sizes = frame.group_by(pl.all()).len()["len"]
        return sizes.filter(sizes.is_between(band["from"], band["to"] or 10**9)).sum()

    after = result.tables["people"].drop("id", "diagnosis")
    before = people.select("zip", "birth_date", ward=pl.int_range(pl.len()).clip(199))
    for frame, part in ((after, "tables"), (before, "sources")):
        bands = result.approver.data[part][0]["class_sizes"]
        assert [band["members"] for band in bands] == [members(frame, band) for band in bands]
        assert sum(band["members"] for band in bands) == frame.height


def test_every_field_of_version_1_is_still_there(result):
    def fields(value, path=""):
        if isinstance(value, list):
            return {field for each in value for field in fields(each, path)}
        if not isinstance(value, dict) or path.endswith("column_loss"):
            return {path}
        return {field for key, each in value.items() for field in fields(each, f"{path}.{key}")}

    stored = json.loads((HERE / "approval-1.json").read_text("utf-8"))
    assert fields(stored) <= fields(result.approver.data)
    assert "7-anonymous" in tirai.release.Report(stored).html()


@pytest.mark.slow
def test_in_a_browser_names_stay_text_and_the_bars_have_their_lengths(result):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        pages = [Path(name).resolve().as_uri() for name in ("out/report.html", "out-approval.html")]
        for address in pages:
            page.goto(address)
            assert NASTY in page.inner_text("#guaranteed")
            assert page.title().endswith(": research")
            assert page.locator("script, img, link, a").count() == 0
            for width in (380, 1200):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert IMAGE in page.inner_text("main")
        assert (requests, complaints) == (pages, [])

        bars = page.locator("figure", has_text="Detail lost").locator("tr", has_text="overall")
        bar, track = (bars.locator(part).bounding_box()["width"] for part in (".bar", ".track"))
        assert bar / track == pytest.approx(result.approver.data["sources"][0]["loss"], abs=0.06)


def test_a_key_in_the_place_of_its_fingerprint_is_not_reported(release, people):
    key = bytes(range(32)).hex()
    result = release(people, {"score": "keep"}, top={"key": {"fingerprint": key}})
    assert key not in result.approver.html() + json.dumps(result.approver.data)


def test_the_recipient_is_not_told_of_a_persons_dropped_rows(release, people):
    def page(frame):
        columns = {"id": {"as": "token", "domain": "d"}, "sex": "quasi"}
        terms = {"anonymize": {"k": 5}, "retention": {"column": "birth_date", "years": 200}}
        return release(frame, columns, person="id", **terms).recipient.html()

    assert page(people) == page(pl.concat([people, people[:1].with_columns(birth_date=None)]))
