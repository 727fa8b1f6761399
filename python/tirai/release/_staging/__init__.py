"""A staging copy: a database with the structure of its source, and with treated rows."""
