# `make nightly BACKEND=cuda`. docs/nightly-ci.md explains the variables.
CASES ?= cases
SHARD ?= 1
SHARDS ?= 1
RESULTS ?= kbench-runs/nightly
NIGHTLY_WORK ?= kbench-runs/nightly-work
ifndef NIGHT
NIGHT := $(shell date -u +%Y-%m-%dT%H%M%SZ)
endif

nightly_python = $(if $(BIN),$(BIN)/python,python3)
nightly = $(nightly_python) -m kbench nightly $(1) --night "$(NIGHT)" \
	--backend "$(or $(BACKEND),$(error name a backend, as in: make $@ BACKEND=cuda))" \
	--results "$(RESULTS)" --work "$(NIGHTLY_WORK)"
nightly_measure = $(CASES) $(OPTIONS) --base "$(BASE)" --compare-options "$(COMPARE_OPTIONS)"
nightly_record = --shards $(SHARDS) --history-options "$(HISTORY_OPTIONS)"

.PHONY: setup nightly nightly-shard nightly-record

nightly: setup
	@$(call nightly,$(nightly_measure) $(nightly_record))

nightly-shard: setup
	@$(call nightly,$(nightly_measure) --shard $(SHARD)/$(SHARDS))

nightly-record: setup
	@$(call nightly,--record $(nightly_record))

# What the hosted workflow checks without a GPU.
TARGETS ?= sm_90 gfx942
.PHONY: no-spills
no-spills: setup
	$(nightly_python) -m kbench compile $(CASES) --preset model $(TARGETS:%=--target %) --fail-on-spill
