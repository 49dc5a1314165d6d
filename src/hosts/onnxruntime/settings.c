/* From the host's session options to a session of Deputy's. */
#include "base/text.h"
#include "hosts/onnxruntime/internal.h"
#include "os/system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define OPTION_PREFIX "ep.deputy."

/* Config entries that change the host's answers, and so must change the standby's. */
static const char *const inherited_prefixes[] = {
    "mlas.",
    "optimization.",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.disable_qdq_constant_folding",
    "session.disable_quant_qdq",
    "session.enable_dq_matmulnbits_fusion",
    "session.enable_quant_qdq_cleanup",
    "session.qdq",
    "session.set_denormal_as_zero",
    "session.x64quantprecision",
};

/* ---- Settings that have no getter ----------------------------------------------------------- */

/* ONNX Runtime logs a session's options and starts its threads before it reads the model. So a
 * session that is given no model shows both, and fails before any provider is involved. */
typedef struct probe {
    int threads;
    long level; /* Of graph optimisation: 0 for none, and so on up. */
    bool saves_model, shares_threads;
} probe;

typedef struct probe_thread {
    pthread_t id;
    OrtThreadWorkerFn run;
    void *argument;
} probe_thread;

static void *run_thread(void *started)
{
    const probe_thread *t = started;
    t->run(t->argument);
    return NULL;
}

/* The thread really runs, since only it can free its argument. */
static OrtCustomThreadHandle count_thread(void *p, OrtThreadWorkerFn run, void *argument)
{
    ((probe *)p)->threads++;
    probe_thread *t = malloc(sizeof *t);
    if (!t)
        return NULL;
    *t = (probe_thread){.run = run, .argument = argument};
    if (system_start_thread(&t->id, "deputy-probe", run_thread, t) == DEPUTY_OK)
        return (OrtCustomThreadHandle)t;
    free(t);
    return NULL;
}

static void join_thread(OrtCustomThreadHandle handle)
{
    probe_thread *t = (probe_thread *)handle;
    pthread_join(t->id, NULL);
    free(t);
}

static const char *after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : NULL;
}

static void read_log(void *user, OrtLoggingLevel severity, const char *category, const char *id,
                     const char *place, const char *message)
{
    (void)severity, (void)category, (void)id, (void)place;
    probe *p = user;
    const char *path = after(message, " optimized_model_filepath:\"");
    const char *level = after(message, " graph_optimization_level:");
    p->saves_model |= path && *path != '"';
    p->shares_threads |= after(message, " use_per_session_threads:0") != NULL;
    if (level)
        p->level = strtol(level, NULL, 10);
}

static deputy_status run_probe(const ort_engine *e, OrtSessionOptions *copy, probe *p)
{
    TRY(ORT_CALL(e, DisableProfiling, copy));
    TRY(ORT_CALL(e, SetSessionExecutionMode, copy, ORT_SEQUENTIAL));
    TRY(ORT_CALL(e, AddSessionConfigEntry, copy, "session.intra_op.allow_spinning", "0"));
    TRY(ORT_CALL(e, SetSessionLogSeverityLevel, copy, ORT_LOGGING_LEVEL_INFO));
    TRY(ORT_CALL(e, SetUserLoggingFunction, copy, read_log, p));
    TRY(ORT_CALL(e, SessionOptionsSetCustomThreadCreationOptions, copy, p));
    TRY(ORT_CALL(e, SessionOptionsSetCustomCreateThreadFn, copy, count_thread));
    TRY(ORT_CALL(e, SessionOptionsSetCustomJoinThreadFn, copy, join_thread));
    OrtSession *never = NULL;
    e->api->ReleaseStatus(e->api->CreateSessionFromArray(e->env, "\xff", 1, copy, &never));
    return DEPUTY_OK;
}

static deputy_status probe_host(const ort_engine *e, const OrtSessionOptions *host_options,
                                probe *out)
{
    *out = (probe){.threads = 1, .level = -1};
    OrtSessionOptions *copy = NULL;
    TRY(ORT_CALL(e, CloneSessionOptions, host_options, &copy));
    deputy_status status = run_probe(e, copy, out);
    e->api->ReleaseSessionOptions(copy);
    return status;
}

/* ---- Deputy's options ----------------------------------------------------------------------- */

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static deputy_status set_default(deputy_options *given, const char *key, const char *value)
{
    return given_get(given, key) ? DEPUTY_OK : given_set(given, key, value, false);
}

static deputy_status take_entry(deputy_options *given, const char *key, const char *value)
{
    if (starts_with(key, OPTION_PREFIX))
        return given_set(given, key + strlen(OPTION_PREFIX), value, false);
    char ours[256];
    for (size_t i = 0; i < COUNT_OF(inherited_prefixes); i++)
        if (starts_with(key, inherited_prefixes[i]))
            return set_default(given, text_format(ours, sizeof ours, "cpu.%s", key), value);
    return DEPUTY_OK;
}

static deputy_status gather_options(const ort_engine *e, const OrtKeyValuePairs *entries,
                                    const probe *p, deputy_options *given)
{
    static const char *const lower_levels[] = {"disable", "basic", "extended"};
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    e->api->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        TRY(take_entry(given, keys[i], values[i]));
    if (p->level >= 0 && p->level < (long)COUNT_OF(lower_levels))
        TRY(set_default(given, "cpu.graph_optimization_level", lower_levels[p->level]));

    /* Workers should load the host's own library, where it is one that they can load. */
    Dl_info library;
    if (dladdr(e->base, &library) && library.dli_fname[0] == '/' &&
        strstr(library.dli_fname, "/libonnxruntime.so"))
        TRY(set_default(given, "onnxruntime_library", library.dli_fname));
    return DEPUTY_OK;
}

static deputy_status open_session(const ort_engine *e, const OrtKeyValuePairs *entries,
                                  const probe *p, session **out)
{
    const char *attached = e->api->GetKeyValue(entries, ATTACHED_SESSION_KEY);
    if (attached) {
        *out = session_find((int)strtol(attached, NULL, 10));
        return *out ? DEPUTY_OK : fail(DEPUTY_INVALID, "there is no session %s", attached);
    }
    char name[64];
    text_format(name, sizeof name, "ONNX Runtime %s", e->base->GetVersionString());
    deputy_options *given = NULL;
    TRY(given_create(&given));
    deputy_status status = gather_options(e, entries, p, given);
    if (status == DEPUTY_OK)
        status = session_create(
            given, &(session_host){.format = DEPUTY_ONNX, .name = name, .api = e->base}, out);
    given_destroy(given);
    return status;
}

/* The host cannot write out a model in which a provider has fused nodes. */
static const char *find_refusal(const ort_engine *e, const OrtKeyValuePairs *entries,
                                const probe *p)
{
    const char *context = e->api->GetKeyValue(entries, "ep.context_enable");
    if (context && strcmp(context, "1") == 0)
        return "the host is to save a compiled model (ep.context_enable); use a bundle instead";
    if (p->saves_model)
        return "the host is to save its optimised model (optimized_model_filepath)";
    return NULL;
}

deputy_status settings_read(const ort_engine *e, const OrtSessionOptions *host_options,
                            host_settings *out, session **out_session)
{
    probe p;
    OrtKeyValuePairs *entries = NULL;
    TRY(probe_host(e, host_options, &p));
    TRY(ORT_CALL(e, GetSessionOptionsConfigEntries, host_options, &entries));
    out->threads = p.shares_threads ? system_core_count() : p.threads;
    out->refusal = find_refusal(e, entries, &p);
    deputy_status status = open_session(e, entries, &p, out_session);
    e->api->ReleaseKeyValuePairs(entries);
    return status;
}
