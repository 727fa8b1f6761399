import numpy as np
import polars as pl
import pytest
import tirai
from tirai import synth
from tirai.release import GateFailed

pytestmark = pytest.mark.filterwarnings("ignore:The tables have too few", "ignore:Too sparse")

KEY = {"as": "invent", "kind": "key"}
_ROW = np.arange(600)
FRAMES = {
    "kinds": pl.DataFrame({"code": ["a", "b"], "label": ["apples", "beans"]}),
    "users": pl.DataFrame({"id": _ROW[:200], "member": _ROW[:200] % 3 == 0, "secret": "x"}),
    "orders": pl.DataFrame({"number": _ROW + 5000, "user": _ROW % 200, "day": _ROW // 200 * 7}),
    # Its foreign key says whose a row is, so a column named like a person's raises no doubt.
    "items": pl.DataFrame({"order": _ROW + 5000, "kind": ["a", "b"] * 300, "user_id": _ROW % 200}),
}
TABLES = {
    "kinds": {"personal": False, "columns": {"code": "keep", "label": "keep"}},
    "users": {
        "person": "id",
        "synthesize": {"epsilon": 15, "rows": 50},
        "columns": {"id": KEY, "member": "private"},
    },
    "orders": {
        "person": "user",
        "foreign_keys": {"user": "users.id"},
        "synthesize": {"epsilon": 5, "order": "day"},
        "columns": {"number": KEY, "user": KEY, "day": "private"},
    },
    "items": {
        "foreign_keys": {"order": "orders.number", "kind": "kinds.code"},
        "synthesize": {},
        "columns": {"order": KEY, "kind": "private"},
    },
}


@pytest.mark.slow
def test_linked_tables_are_charged_once_and_join(policy):
    budget = tirai.Budget(25, 1e-6)
    done = tirai.release.run(policy(TABLES), FRAMES, budget=budget)
    made, report = done.tables, done.recipient.data
    assert budget.spent == report["epsilon"] == 20
    assert made["kinds"].equals(FRAMES["kinds"])
    assert made["users"].shape == (50, 2)
    joined = made["items"].join(made["orders"], left_on="order", right_on="number")
    assert (
        joined.join(made["users"], left_on="user", right_on="id").height == len(made["items"]) > 99
    )
    assert any("together differentially private, with ε = 20" in s for s in report["guaranteed"])
    assert not any("unit is a row" in sentence for sentence in report["not_guaranteed"])
    assert sum(" joins to a row of " in each["finding"] for each in done.approver.data["gate"]) == 3


@pytest.mark.slow
def test_the_gate_fails_on_keys_that_do_not_join(policy, monkeypatch):
    def without_a_user(*given, sample=synth.sample_tables):
        made = sample(*given)
        return made | {"users": made["users"].map(lambda part: part.head(1))}

    monkeypatch.setattr(synth, "sample_tables", without_a_user)
    with pytest.raises(GateFailed, match=r"of orders\.user would join to no row of users"):
        tirai.release.run(policy(TABLES), FRAMES, budget=tirai.Budget(25, 1e-6))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("orders", {"synthesize": {"rows": 5}}, "to users only"),
        ("orders", {"synthesize": {"target": "day"}}, "take no synthesize.target"),
        ("items", {"columns": {"order": "private"}}, "is made up"),
        ("items", {"retention": {"column": "kind", "days": 1}}, "say whose"),
        ("kinds", {"columns": {"code": "private"}}, "passed through"),
    ],
)
def test_a_policy_that_cannot_be_linked_spends_nothing(policy, name, change, words):
    budget = tirai.Budget(25, 1e-6)
    with pytest.raises(tirai.InvalidValue, match=words):
        tirai.release.run(policy(TABLES | {name: TABLES[name] | change}), FRAMES, budget=budget)
    assert budget.spent == 0
