.PHONY: test-distributed
TESTS += $(if $(MPI_PACKAGE),test-distributed)
test-distributed: all
	@tests/distributed/run $(BUILD)/tensorc

# The `transformer` workload on one rank, and then on two.
.PHONY: bench-ranks
bench-ranks: all
	@for ranks in 1 2; do mpirun --allow-run-as-root -n $$ranks $(BUILD)/tensorc tests/bench/ranks.py transformer graph; done
