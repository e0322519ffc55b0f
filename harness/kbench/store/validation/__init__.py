"""Checking manifests, records, bundles and stored runs for their schema and digests."""
