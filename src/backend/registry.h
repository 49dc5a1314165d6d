/* Which kinds of backend are installed. Listing them loads no vendor library.
 *
 * A kind is a plug-in, KIND.so, or a manifest, KIND.json, that names the plug-in which serves it.
 * The absolute folders in DEPUTY_BACKEND_PATH are searched first, and then Deputy's own. */
#ifndef DEPUTY_BACKEND_REGISTRY_H
#define DEPUTY_BACKEND_REGISTRY_H

#include "options/options.h"

typedef struct backend_kind {
    const char *name;
    const char *path;     /* This file defines the kind. */
    const char *manifest; /* The same path if that is a manifest, or else NULL. */
    const char *problem;  /* Why it cannot be loaded, or NULL. If set, the rest is empty. */
    const deputy_backend_table *table;
    const char *aliases, *summary, *default_arguments; /* As in the table, but never NULL. */
    bool by_default; /* It is tried when the user names no backend. */
    int32_t priority;
} backend_kind;

/* By its name or an alias. Fails, DEPUTY_UNAVAILABLE, unless it can be loaded. Strings last as long
 * as `p`, and tables for good. */
MUST_CHECK deputy_status registry_find(const char *name, pool *p, backend_kind *out);
/* Whether the kind's manifest says that only one process can open its device. Gives the name that
 * an alias stands for, or else `name`. Only for an alias does it load any plug-in. */
const char *registry_read_exclusive(const char *name, pool *p, bool *out);
/* Every kind, by falling priority and then by name. */
MUST_CHECK deputy_status registry_kinds(pool *p, backend_kind **out, size_t *out_count);
/* One spec for each of a kind's default arguments, at least one and at most `room`. */
MUST_CHECK deputy_status registry_specs(const backend_kind *kind, const options *o, pool *p,
                                        backend_spec *out, uint32_t room, uint32_t *out_count);

/* Whether the kind is that format's CPU engine, as a backend. */
bool registry_is_engine_of(const char *kind, deputy_format format);

/* The backends to try on a model of this format when the user names none, by falling priority,
 * without cpu. At most MAX_BACKENDS - 1, with distinct names and their NAME.KEY options. They last
 * as long as `p`. */
MUST_CHECK deputy_status registry_defaults(const options *o, deputy_format format, pool *p,
                                           const backend_spec **out, uint32_t *out_count);

#endif
