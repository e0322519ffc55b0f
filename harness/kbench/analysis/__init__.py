"""Verdicts and histories, from results that have been measured already."""
