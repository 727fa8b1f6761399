"""Databases as sources and as targets. Each engine stays in its own folder."""
