/* Findings, and a backend's faults at recent starts, as entries. See docs/formats.md. */
#ifndef DEPUTY_STORE_FINDINGS_ENTRY_H
#define DEPUTY_STORE_FINDINGS_ENTRY_H

#include "plan/findings.h"
#include "store/store.h"

/* Text that the caller frees, or NULL when out of memory. It leaves out each rejection that has no
 * evidence. */
char *findings_entry_write(const findings *f);
/* Leaves `f` as it was if the text does not fit it. */
bool findings_entry_read(findings *f, const char *text, size_t bytes);

uint32_t findings_entry_get_faults(store *s,
                                   hash key); /* How many starts in a row; 0 with no entry. */
void findings_entry_put_faults(store *s, hash key, uint32_t starts);

/* The outputs that come back as inputs, as bits; 0 with no entry. */
uint64_t findings_entry_get_state(store *s, hash key);
void findings_entry_put_state(store *s, hash key, uint64_t outputs);

#endif
