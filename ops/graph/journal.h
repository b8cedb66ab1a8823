/* The journal keeps the values that writes replace, so that a step which fails changes nothing.
 *
 * Tensors are immutable, so to keep a value is to hold a reference to it, and to roll back is to put that back. Values
 * are kept for two spans: since the outermost transaction began, against an exception, and since the last flush,
 * against a graph that fails. The reference also keeps a plan from reusing the value's memory, so a plan commits, and
 * lets the journal go, just before the kernels that overwrite the weights (commit.c). */
#pragma once

#include "ops/tensor/state.h"

typedef struct Slot Slot;

/* A slot's old value, in one of the journal's lists. */
typedef struct JournalEntry {
    Tensor *old; /* NULL while it is in no list. */
    Slot *slot;
    struct JournalEntry *next, **link;
} JournalEntry;

/* Where a variable and its aliases hold their value. It starts as `(Slot){.value = owned}`, and must not move. */
struct Slot {
    Tensor *value;
    bool pinned;       /* A host has the address of the elements. */
    bool is_parameter; /* It is part of a model, and not a result of one. */
    bool is_carried;   /* `before_transaction` is in the journal's `carried` list. */
    bool was_restored; /* Views of the value are stale. The slot's owner clears this. */
    JournalEntry before_transaction, before_flush;
    Tensor *discarded; /* The value that a failed graph took back, which the operation under way may have borrowed. */
};

typedef enum TransactionKind {
    TRANSACTION_PLAIN,    /* A call in Graph mode, or a whole training step. */
    TRANSACTION_GRADIENT, /* Its writes to parameters are also rolled back if the update that follows it fails. */
    TRANSACTION_UPDATE,   /* An optimizer's. The step is over once this has run. */
} TransactionKind;

typedef struct Journal {
    JournalEntry *since_transaction, *since_flush;
    JournalEntry *carried; /* From the last gradient call. */
    int depth, open_updates;
    bool step_is_whole;    /* An update, or the outermost transaction, has been recorded to its end. */
    bool has_update;       /* It was an update. */
    bool flush_is_lasting; /* The flush under way cannot be rolled back once it has succeeded. */
} Journal;

/* ---- Transactions. They nest, and the outermost decides. ---- */

typedef struct Transaction {
    TransactionKind kind;
    bool was_journaling;
} Transaction;

Transaction transaction_begin(Runtime *runtime, TransactionKind kind);

/* Says how the script's part went, before what it recorded is run. */
void transaction_prepare(Runtime *runtime, Transaction transaction, bool succeeded);

/* False, with the writes rolled back, if `succeeded` is, or if the GPU has a late error to report. */
bool transaction_end(Runtime *runtime, Transaction transaction, bool succeeded);

/* ---- For variables ---- */

/* Comes before each write to the slot. */
void journal_save(Runtime *runtime, Slot *slot);

/* Makes the slot's present value final. */
void journal_forget(Runtime *runtime, Slot *slot);

/* ---- For the flush ---- */

/* Marks as `saved` the recording's inputs that only the journal keeps. */
void journal_begin_flush(Runtime *runtime);

/* Whether `journal_commit` will wait for the GPU. */
bool journal_must_wait(const Runtime *runtime);

/* Waits for the GPU's late errors. */
bool journal_wait(Runtime *runtime);

/* Lets go of what was kept against this flush. False, with nothing let go, if the GPU reports an error. */
bool journal_commit(Runtime *runtime);

void journal_roll_back_flush(Runtime *runtime);
