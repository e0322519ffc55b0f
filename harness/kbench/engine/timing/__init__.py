"""Protocols, sampling and statistics, written against `plugins.Device` alone."""
