"""Searching a candidate's tunableSpace."""
