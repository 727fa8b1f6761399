"""The rows that a query aggregates: tables, and what is joined, grouped and computed from them.

Every private row is of one person, and depends only on that person's rows and on public tables. So
inputs that differ by one person give rows that differ by that person's.
"""

from tirai.queries._relations._aggregation import Aggregates as Aggregates
from tirai.queries._relations._aggregation import aggregated as aggregated
from tirai.queries._relations._joins import How as How
from tirai.queries._relations._joins import TooLarge as TooLarge
from tirai.queries._relations._joins import joined as joined
from tirai.queries._relations._relation import MOST_PARTS as MOST_PARTS
from tirai.queries._relations._relation import PERSON as PERSON
from tirai.queries._relations._relation import Key as Key
from tirai.queries._relations._relation import Relation as Relation
from tirai.queries._relations._relation import Scan as Scan
