"""Ops that were written after the rule was fixed, without sight of it."""
