#include "store/findings_entry.h"

#include "base/text.h"
#include "store/schema.h"

#include <stdlib.h>
#include <string.h>

#define FINDINGS_VERSION 3

typedef struct stored_findings {
    uint32_t version;
    double standby_ns, compile_timeout_ms, run_timeout_ms, timed_size;
    column *columns;
    cell *cells;
    uint32_t columns_count, cells_count;
    const char *calibration;
} stored_findings;

typedef struct stored_faults {
    uint32_t starts;
} stored_faults;

static const char *const evidence_names[] = {NULL, "marginal"};

/* clang-format off */
#define OWNER cell
static const schema_field cell_fields[] = {
    {MEMBER(rejection, SCHEMA_OF_ENUM(rejection_codes))},
    {MEMBER(text, &schema_text)},
    {MEMBER(evidence, SCHEMA_OF_ENUM(evidence_names))},
    {MEMBER(figures.ns, &schema_real)},
    {MEMBER(figures.power_mw, &schema_real)},
    {MEMBER(figures.memory_bytes, &schema_real)},
    {MEMBER(utilization, &schema_real)},
    {MEMBER(cycles, &schema_real)},
    {MEMBER(own.relative, &schema_error)},
    {MEMBER(own.cosine, &schema_error)},
    {MEMBER(own.max_abs, &schema_error)},
    {MEMBER(excess, &schema_error)},
    {MEMBER(fused_excess, &schema_error)},
    {MEMBER(fused_error, &schema_error)},
    {MEMBER(inherited.relative, &schema_error)},
    {MEMBER(inherited.cosine, &schema_error)},
    {MEMBER(inherited.max_abs, &schema_error)},
    {MEMBER(equivalents, &schema_count)},
};
static const schema cell_schema = SCHEMA_OF(SCHEMA_TUPLE, OWNER, cell_fields);
#undef OWNER

#define OWNER column
static const schema_field column_fields[] = {
    {MEMBER(asked, &schema_flag)},
    {MEMBER(priced, &schema_flag)},
    {MEMBER(price_is_rough, &schema_flag)},
    {MEMBER(surveyed, &schema_flag)},
    {MEMBER(power_is_measured, &schema_flag)},
    {MEMBER(lost_at_once, &schema_flag)},
    {MEMBER(node_times, SCHEMA_OF_ENUM(node_times_names))},
    {MEMBER(launch_ns, &schema_real)},
    {MEMBER(transfer_ns_per_byte, &schema_real)},
    {MEMBER(power_mw, &schema_real)},
    {MEMBER(memory_bytes, &schema_real)},
};
static const schema column_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, column_fields);
#undef OWNER

#define OWNER stored_findings
static const schema_field findings_fields[] = {
    {MEMBER(version, &schema_count)},
    {MEMBER(standby_ns, &schema_real)},
    {MEMBER(timed_size, &schema_whole)},
    {MEMBER(compile_timeout_ms, &schema_real)},
    {MEMBER(run_timeout_ms, &schema_real)},
    {MEMBER_LIST(columns, &column_schema)},
    {MEMBER_LIST(cells, &cell_schema)},
    {MEMBER(calibration, &schema_nullable), .is_optional = true},
};
static const schema findings_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, findings_fields);
#undef OWNER

#define OWNER stored_faults
static const schema_field faults_fields[] = {{MEMBER(starts, &schema_count)}};
static const schema faults_schema = SCHEMA_OF(SCHEMA_OBJECT, OWNER, faults_fields);
#undef OWNER
/* clang-format on */

static char *write_text(const schema *type, const void *value)
{
    json_t *json = schema_write(type, value);
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(7));
    json_decref(json);
    return text;
}

static bool read_text(const schema *type, const char *text, size_t bytes, pool *memory, void *out)
{
    json_t *json = json_loadb(text, bytes, 0, NULL);
    schema_read(type, json, memory, out);
    json_decref(json);
    return json && !memory->failed;
}

char *findings_entry_write(const findings *f)
{
    pool memory = {0};
    uint32_t count = f->group_count * f->target_count;
    stored_findings stored = {
        FINDINGS_VERSION,
        f->standby_ns,
        f->compile_timeout_ms,
        f->run_timeout_ms,
        f->timed_size,
        .columns = pool_copy(&memory, f->columns, sizeof f->columns),
        .cells = pool_copy(&memory, f->cells, count * sizeof(cell)),
        .columns_count = f->target_count,
        .cells_count = count,
        .calibration = f->calibration,
    };
    for (uint32_t i = 0; !memory.failed && i < count; i++) {
        if (stored.cells[i].evidence != EVIDENCE_NONE)
            continue;
        findings_reopen(&stored.cells[i]);
        stored.columns[i % f->target_count].priced &= !isnan(stored.cells[i].figures.ns);
    }
    char *text = memory.failed ? NULL : write_text(&findings_schema, &stored);
    pool_free(&memory);
    return text;
}

bool findings_entry_read(findings *f, const char *text, size_t bytes)
{
    stored_findings stored;
    if (!read_text(&findings_schema, text, bytes, &f->pool, &stored) ||
        stored.version != FINDINGS_VERSION || stored.columns_count != f->target_count ||
        stored.cells_count != f->group_count * f->target_count)
        return false;
    memcpy(f->cells, stored.cells, stored.cells_count * sizeof(cell));
    memcpy(f->columns, stored.columns, stored.columns_count * sizeof(column));
    for (uint32_t g = 0; g < f->group_count; g++) /* The first target is cpu, which takes all. */
        findings_reopen(findings_cell(f, g, 0));
    f->standby_ns = stored.standby_ns;
    f->timed_size = stored.timed_size;
    f->calibration = stored.calibration;
    f->compile_timeout_ms = stored.compile_timeout_ms;
    f->run_timeout_ms = stored.run_timeout_ms;
    return true;
}

uint32_t findings_entry_get_faults(store *s, hash key)
{
    void *data = NULL;
    size_t bytes = 0;
    stored_faults stored = {0};
    if (store_get(s, ENTRY_FINDINGS, key, &data, &bytes))
        read_text(&faults_schema, data, bytes, &(pool){0}, &stored);
    free(data);
    return stored.starts;
}

void findings_entry_put_faults(store *s, hash key, uint32_t starts)
{
    char *text = write_text(&faults_schema, &(stored_faults){starts});
    if (text)
        store_put(s, ENTRY_FINDINGS, key, "faults at recent starts", text, strlen(text));
    free(text);
}

/* The entry holds the bits as hexadecimal digits. */
uint64_t findings_entry_get_state(store *s, hash key)
{
    void *data = NULL;
    size_t bytes = 0;
    char text[17] = "";
    if (store_get(s, ENTRY_FINDINGS, key, &data, &bytes) && bytes < sizeof text)
        memcpy(text, data, bytes);
    free(data);
    return strtoull(text, NULL, 16);
}

void findings_entry_put_state(store *s, hash key, uint64_t outputs)
{
    char text[17];
    text_format(text, sizeof text, "%016llx", (unsigned long long)outputs);
    store_put(s, ENTRY_FINDINGS, key, "outputs that are fed back", text, strlen(text));
}
