.PHONY: test-distributed
TESTS += $(if $(MPI_PACKAGE),test-distributed)
test-distributed: all $(BUILD)/distributed-host
	@tests/distributed/run $(BUILD)/tensorc
	@ASAN_OPTIONS=detect_leaks=0 timeout 120 $(BUILD)/distributed-host

# It lies beside the plug-in.
$(BUILD)/distributed-host: $(call objects_of,tests/distributed/host.c) $(BUILD)/libinternal.a
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

# The `transformer` workload on one rank, and then on two.
.PHONY: bench-ranks
bench-ranks: all
	@for ranks in 1 2; do mpirun --allow-run-as-root -n $$ranks $(BUILD)/tensorc tests/bench/ranks.py transformer graph; done
