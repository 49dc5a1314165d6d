#include "hosts/onnxruntime/idle.h"

#include <stdlib.h>

typedef struct idle {
    OrtEp table; /* First, so that it leads back to its provider. */
    const char *name;
} idle;

static const char *get_name(const OrtEp *table)
{
    return ((const idle *)table)->name;
}

static OrtStatus *take_nothing(OrtEp *table, const OrtGraph *graph, OrtEpGraphSupportInfo *support)
{
    (void)table, (void)graph, (void)support;
    return NULL;
}

deputy_status idle_create(const char *name, OrtEp **out)
{
    idle *p = malloc(sizeof *p);
    if (!p)
        return fail_memory();
    *p = (idle){{ORT_OLDEST_API, .GetName = get_name, .GetCapability = take_nothing}, name};
    *out = &p->table;
    return DEPUTY_OK;
}

bool idle_release(OrtEp *table)
{
    bool is_idle = table->GetCapability == take_nothing;
    if (is_idle)
        free(table);
    return is_idle;
}
