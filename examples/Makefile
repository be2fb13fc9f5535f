# Prepare, train and evaluate as a chain of jobs: `make -j` queues them all at once, and `make wait`
# waits for the last. With --once, a second `make` queues only what has failed or changed.

SUBMIT ?= slurm-submit --once -t 10
PREPARE ?= mkdir -p data
TRAIN ?= python3 ddp.py --out {run_dir}
EVALUATE ?= ls -l
SEEDS ?= 1 2

CHAINS = $(SEEDS:%=seed-%)
.PHONY: all wait $(CHAINS)

all: $(CHAINS)

wait:
	$(MAKE) --silent all | slurm-wait

$(CHAINS): seed-%:
	$(SUBMIT) -J prepare -- $(PREPARE) | \
	$(SUBMIT) -J train-$* --after - --env SEED=$* -- $(TRAIN) | \
	$(SUBMIT) -J evaluate-$* --after - -- $(EVALUATE) {after.run_dir}
