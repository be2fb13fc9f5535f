# Prepare, train and evaluate as a chain of jobs: `make -j` queues them all at once, and `make wait`
# waits for the last. Each file in jobs/ holds the id of a job that exists, so a second `make`
# submits nothing, and one after a failed submit goes on where that stopped.

SUBMIT ?= slurm-submit -t 10
PREPARE ?= mkdir -p data
TRAIN ?= python3 ddp.py --out {run_dir}
EVALUATE ?= ls -l
SEEDS ?= 1 2

# The id gets its final name only if the submit succeeded.
record = > $@.tmp && mv $@.tmp $@

.PHONY: all wait
.SECONDARY:

all: $(SEEDS:%=jobs/evaluate-%)

wait: all
	cat $(SEEDS:%=jobs/evaluate-%) | slurm-wait

jobs:
	mkdir -p $@

jobs/prepare: | jobs
	$(SUBMIT) -J prepare -- $(PREPARE) $(record)

jobs/train-%: jobs/prepare
	$(SUBMIT) -J train-$* --env SEED=$* --after - -- $(TRAIN) < $< $(record)

jobs/evaluate-%: jobs/train-%
	dir=$$(slurm-status - --get run_dir < $<) && \
	$(SUBMIT) -J evaluate-$* --after - -- $(EVALUATE) "$$dir" < $< $(record)
