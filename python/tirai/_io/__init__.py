"""The one way in and the one way out: sources, sinks and their formats."""
