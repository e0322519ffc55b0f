"""Timers, sampling and ceilings, written against `plugins.Device` alone."""
