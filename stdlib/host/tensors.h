/* The tensor functions of the public header. They stand here, above the VM, because they need the tensor bindings. */
#pragma once

#include "stdlib/tensor/array.h"
#include "vm/api/host.h"

/* Whether the call may go on, with the tensor library loaded. */
bool call_needs_tensors(Call *call);

/* The variable of the tensor or array that a handle names, or NULL. */
Variable *call_variable(Call *call, tc_value handle);

/* Memory that the host lends, as the host describes it. Nothing in it has been checked. */
typedef struct Loan {
    tc_dtype dtype;
    int rank;
    const int64_t *shape, *strides;
    void *elements;
    bool is_on_gpu;
    bool is_read_only; /* To tensorc. The host may yet write to it, so it is copied. */
    bool is_constant;  /* Nobody writes to it. */
    int gpu_number;
    tc_releaser *release;
    void *context;
} Loan;

/* Ends the call, giving a tensor over that memory. */
tc_status call_give_loan(Call *call, const Loan *loan, tc_value *result);
