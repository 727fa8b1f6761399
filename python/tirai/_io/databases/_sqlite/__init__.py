"""SQLite, through Python's own module.

ADBC's driver brings a second copy of SQLite. Two copies in one process do not see each other's
locks, so a program that also uses `sqlite3` would lose the snapshot, and could damage the file.
"""
