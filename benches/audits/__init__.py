"""The statistical audits. The tests run them briefly, and test_audit_bounds.py for longer."""

from audits import mechanisms, noise, queries, steps

AUDITS = [audit for part in (noise, mechanisms, queries, steps) for audit in part.AUDITS]
