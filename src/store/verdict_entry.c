#include "store/verdict_entry.h"

#include "store/schema.h"

#include <stdlib.h>
#include <string.h>

#define OWNER cpu_verdict
static const schema_field fields[] = {
    {MEMBER(made, &schema_whole)},
    {MEMBER_LIST(files, &schema_text)},
    {MEMBER(stamp, &schema_hash)},
};
#undef OWNER

static const schema verdict_schema = SCHEMA_OF(SCHEMA_OBJECT, cpu_verdict, fields);

void verdict_entry_put(store *s, hash key, const char *label, const cpu_verdict *verdict)
{
    json_t *json = schema_write(&verdict_schema, verdict);
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    if (text)
        store_put(s, ENTRY_FINDINGS, key, label, text, strlen(text));
    free(text);
    json_decref(json);
}

bool verdict_entry_get(store *s, hash key, pool *p, cpu_verdict *out)
{
    void *text = NULL;
    size_t bytes = 0;
    if (!store_get(s, ENTRY_FINDINGS, key, &text, &bytes))
        return false;
    json_t *json = json_loadb(text, bytes, 0, NULL);
    bool is_read = json != NULL;
    if (is_read)
        schema_read(&verdict_schema, json, p, out);
    json_decref(json);
    free(text);
    return is_read && !p->failed;
}
