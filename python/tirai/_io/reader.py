"""The former name of `Options`, which one test of the policy still imports."""

from tirai._io.options import Options

Reader = Options
