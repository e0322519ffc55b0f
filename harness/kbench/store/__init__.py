"""Everything on disk: manifests, stored runs, imports, exports and git."""
