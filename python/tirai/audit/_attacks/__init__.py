"""Attacks that measure what a released table gives away."""
