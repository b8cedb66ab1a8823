#include "ops/graph/journal.h"

#include "ops/graph/recording.h"

#include <string.h>

/* Old values up to this size are kept past a flush in the middle of a step. The batch statistics of EfficientNet-B7,
 * which has the most among common networks, take 1.2 MB. */
enum { KEPT_BYTES = 4 << 20 };

static Journal *journal_of(const Runtime *runtime) {
    return &runtime->recording->journal;
}

/* ---- Lists ---- */

static void link_entry(JournalEntry **list, JournalEntry *entry) {
    entry->link = list;
    entry->next = *list;
    if (entry->next)
        entry->next->link = &entry->next;
    *list = entry;
}

static void unlink_entry(JournalEntry *entry) {
    *entry->link = entry->next;
    if (entry->next)
        entry->next->link = entry->link;
}

static void keep(JournalEntry **list, JournalEntry *entry, Slot *slot) {
    if (entry->old)
        return;
    entry->old = tensor_retain(slot->value);
    entry->slot = slot;
    link_entry(list, entry);
}

/* Takes the entry out of its list, if it is in one, and gives its reference to the caller. */
static Tensor *take(JournalEntry *entry) {
    Tensor *old = entry->old;
    if (old)
        unlink_entry(entry);
    entry->old = NULL;
    return old;
}

static void drop_before_transaction(Runtime *runtime, Slot *slot) {
    slot->is_carried = false;
    tensor_release(runtime, take(&slot->before_transaction));
}

static void drop_all(Runtime *runtime, JournalEntry *const *list) {
    while (*list)
        drop_before_transaction(runtime, (*list)->slot);
}

/* ---- Slots ---- */

static void release_discarded(Runtime *runtime, Slot *slot) {
    Tensor *discarded = slot->discarded;
    slot->discarded = NULL;
    tensor_release(runtime, discarded);
}

void journal_forget(Runtime *runtime, Slot *slot) {
    drop_before_transaction(runtime, slot);
    tensor_release(runtime, take(&slot->before_flush));
    release_discarded(runtime, slot);
}

void journal_save(Runtime *runtime, Slot *slot) {
    Journal *journal = journal_of(runtime);
    if (!runtime->journaling || slot->is_carried)
        journal_forget(runtime, slot);
    /* A pending value has been saved from already, or belongs to a variable that this step made. */
    if (!runtime->journaling || slot->value->data->state != DATA_READY)
        return;
    keep(&journal->since_transaction, &slot->before_transaction, slot);
    if (runtime->recording_depth > 0)
        keep(&journal->since_flush, &slot->before_flush, slot);
}

/* Takes over `old`. */
static void restore(Runtime *runtime, Slot *slot, Tensor *old) {
    release_discarded(runtime, slot);
    if (!slot->pinned) {
        slot->discarded = slot->value;
        slot->value = old;
        slot->was_restored = true;
        return;
    }
    Data *pinned = slot->value->data;
    if (pinned != old->data)
        memcpy(pinned->host, old->data->host, pinned->size);
    tensor_release(runtime, old);
}

/* ---- Flushes ---- */

static size_t bytes_kept(const JournalEntry *entry) {
    size_t bytes = 0;
    for (; entry; entry = entry->next)
        bytes += entry->old->data->size;
    return bytes;
}

void journal_begin_flush(Runtime *runtime) {
    Journal *journal = journal_of(runtime);
    journal->flush_is_lasting = journal->step_is_whole || bytes_kept(journal->since_flush) > KEPT_BYTES;
    for (const JournalEntry *entry = journal->since_flush; entry; entry = entry->next) {
        const Tensor *old = entry->old;
        bool goes_twice = journal->flush_is_lasting && entry->slot->before_transaction.old == old;
        bool only_journal_has_tensor = old->references == 1u + goes_twice;
        bool only_recording_shares_data = old->data->node && old->data->references == 2;
        if (only_journal_has_tensor && only_recording_shares_data)
            runtime->recording->nodes.items[old->data->node - 1].saved = true;
    }
}

bool journal_must_wait(const Runtime *runtime) {
    const Journal *journal = journal_of(runtime);
    bool lets_go = journal->since_flush || (journal->step_is_whole && journal->since_transaction);
    return runtime->may_yet_fail && lets_go;
}

bool journal_wait(Runtime *runtime) {
    runtime->may_yet_fail = false;
    return runtime->gpu->check(runtime->gpu);
}

bool journal_commit(Runtime *runtime) {
    Journal *journal = journal_of(runtime);
    if (journal_must_wait(runtime) && !journal_wait(runtime))
        return false;
    while (journal->since_flush) {
        Slot *slot = journal->since_flush->slot;
        tensor_release(runtime, take(&slot->before_flush));
        if (journal->flush_is_lasting)
            drop_before_transaction(runtime, slot);
    }
    if (journal->step_is_whole)
        drop_all(runtime, &journal->since_transaction);
    journal->step_is_whole = journal->has_update = false;
    return true;
}

void journal_roll_back_flush(Runtime *runtime) {
    Journal *journal = journal_of(runtime);
    while (journal->since_flush) {
        Slot *slot = journal->since_flush->slot;
        restore(runtime, slot, take(&slot->before_flush));
    }
    journal->step_is_whole = journal->has_update = false;
}

/* ---- Transactions ---- */

static void move_entry(JournalEntry **list, JournalEntry *entry, bool is_carried) {
    unlink_entry(entry);
    link_entry(list, entry);
    entry->slot->is_carried = is_carried;
}

Transaction transaction_begin(Runtime *runtime, TransactionKind kind) {
    Journal *journal = journal_of(runtime);
    if (kind == TRANSACTION_GRADIENT)
        drop_all(runtime, &journal->carried);
    while (kind == TRANSACTION_UPDATE && journal->carried)
        move_entry(&journal->since_transaction, journal->carried, false);
    Transaction transaction = {kind, runtime->journaling};
    journal->depth++;
    journal->open_updates += kind == TRANSACTION_UPDATE;
    runtime->journaling = true;
    return transaction;
}

static void roll_back_transaction(Runtime *runtime) {
    Journal *journal = journal_of(runtime);
    journal_roll_back_flush(runtime);
    while (journal->since_transaction) {
        Slot *slot = journal->since_transaction->slot;
        restore(runtime, slot, take(&slot->before_transaction));
        release_discarded(runtime, slot);
    }
}

void transaction_prepare(Runtime *runtime, Transaction transaction, bool succeeded) {
    Journal *journal = journal_of(runtime);
    bool is_outermost = journal->depth == 1;
    if (!succeeded) {
        if (is_outermost)
            roll_back_transaction(runtime);
        return;
    }
    journal->has_update |= transaction.kind == TRANSACTION_UPDATE;
    journal->step_is_whole |= journal->has_update || is_outermost;
}

static void carry_parameters(Journal *journal) {
    for (JournalEntry *entry = journal->since_transaction, *next; entry; entry = next) {
        next = entry->next;
        if (entry->slot->is_parameter && entry->old->data->size <= KEPT_BYTES)
            move_entry(&journal->carried, entry, true);
    }
}

bool transaction_end(Runtime *runtime, Transaction transaction, bool succeeded) {
    Journal *journal = journal_of(runtime);
    runtime->journaling = transaction.was_journaling;
    journal->open_updates -= transaction.kind == TRANSACTION_UPDATE;
    if (--journal->depth > 0)
        return succeeded;
    if (succeeded && journal->since_transaction && runtime->may_yet_fail)
        succeeded = journal_wait(runtime);
    if (!succeeded)
        roll_back_transaction(runtime);
    if (transaction.kind == TRANSACTION_GRADIENT)
        carry_parameters(journal);
    drop_all(runtime, &journal->since_transaction);
    journal->step_is_whole = journal->has_update = false;
    return succeeded;
}
