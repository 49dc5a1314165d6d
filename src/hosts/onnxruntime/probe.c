#include "hosts/onnxruntime/probe.h"

#include "os/system.h"

#include <stdlib.h>
#include <string.h>

/* The copy writes no profile, starts no thread and logs nothing. The caller releases it, even
 * after a failure. */
static deputy_status copy_quietly(const ort_engine *e, const OrtSessionOptions *host_options,
                                  OrtSessionOptions **out)
{
    TRY(ORT_CALL(e, CloneSessionOptions, host_options, out));
    TRY(ORT_CALL(e, DisableProfiling, *out));
    TRY(ORT_CALL(e, SetSessionExecutionMode, *out, ORT_SEQUENTIAL));
    TRY(ORT_CALL(e, SetIntraOpNumThreads, *out, 1));
    return ORT_CALL(e, SetSessionLogSeverityLevel, *out, ORT_LOGGING_LEVEL_FATAL);
}

/* ONNX Runtime logs a session's options, starts its threads and registers its custom ops before it
 * reads the model. A session that is given no model therefore does just that much, and fails.
 * Returns whether the failure's message holds `words`. */
static bool fails_with(const ort_engine *e, const OrtSessionOptions *copy, const char *words)
{
    OrtSession *never = NULL;
    OrtStatus *status = e->api->CreateSessionFromArray(e->env, "\xff", 1, copy, &never);
    bool found = status && strstr(e->api->GetErrorMessage(status), words);
    e->api->ReleaseStatus(status);
    return found;
}

/* Replacing an entry makes the host warn, so one is replaced only if it has another value. */
static deputy_status override_entry(const ort_engine *e, OrtSessionOptions *copy, const char *key,
                                    const char *value)
{
    char found[16] = "";
    size_t size = sizeof found;
    e->api->ReleaseStatus(e->api->GetSessionConfigEntry(copy, key, found, &size));
    return found[0] && strcmp(found, value) != 0
               ? ORT_CALL(e, AddSessionConfigEntry, copy, key, value)
               : DEPUTY_OK;
}

/* ---- Plain options -------------------------------------------------------------------------- */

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
    ((probe_facts *)p)->threads++;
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

static void read_options(void *user, OrtLoggingLevel severity, const char *category, const char *id,
                         const char *place, const char *message)
{
    (void)severity, (void)category, (void)id, (void)place;
    probe_facts *facts = user;
    const char *path = after(message, " optimized_model_filepath:\"");
    const char *level = after(message, " graph_optimization_level:");
    facts->saves_model |= path && *path != '"';
    facts->is_deterministic |= after(message, " use_deterministic_compute:1") != NULL;
    facts->shares_threads |= after(message, " use_per_session_threads:0") != NULL;
    facts->chose_threads |=
        after(message, " intra_op_param:OrtThreadPoolParams { thread_pool_size: 0") != NULL;
    facts->lacks_arena |= after(message, " enable_cpu_mem_arena:0") != NULL;
    facts->lacks_memory_pattern |= after(message, " enable_mem_pattern:0") != NULL;
    if (level)
        facts->level = strtol(level, NULL, 10);
}

static deputy_status watch_start(const ort_engine *e, OrtSessionOptions *copy, probe_facts *facts)
{
    static const char spinning[] = "session.intra_op.allow_spinning";
    int is_set = 0;
    TRY(ORT_CALL(e, HasSessionConfigEntry, copy, spinning, &is_set));
    if (!is_set)
        TRY(ORT_CALL(e, AddSessionConfigEntry, copy, spinning, "0"));
    TRY(ORT_CALL(e, DisableProfiling, copy));
    TRY(ORT_CALL(e, SetSessionExecutionMode, copy, ORT_SEQUENTIAL));
    TRY(ORT_CALL(e, SetSessionLogSeverityLevel, copy, ORT_LOGGING_LEVEL_INFO));
    TRY(ORT_CALL(e, SetUserLoggingFunction, copy, read_options, facts));

    /* A function that creates threads is refused, before any call, without one that joins them. */
    OrtSessionOptions *lone = NULL;
    deputy_status status = copy_quietly(e, copy, &lone);
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, SessionOptionsSetCustomJoinThreadFn, lone, NULL);
    facts->creates_threads = status == DEPUTY_OK && fails_with(e, lone, "custom join thread");
    e->api->ReleaseSessionOptions(lone);
    TRY(status);

    TRY(ORT_CALL(e, SessionOptionsSetCustomThreadCreationOptions, copy, facts));
    TRY(ORT_CALL(e, SessionOptionsSetCustomCreateThreadFn, copy, count_thread));
    TRY(ORT_CALL(e, SessionOptionsSetCustomJoinThreadFn, copy, join_thread));
    fails_with(e, copy, "");
    return DEPUTY_OK;
}

deputy_status probe_options(const ort_engine *e, const OrtSessionOptions *host_options,
                            probe_facts *out)
{
    *out = (probe_facts){.threads = 1, .level = -1};
    OrtSessionOptions *copy = NULL;
    TRY(ORT_CALL(e, CloneSessionOptions, host_options, &copy));
    deputy_status status = watch_start(e, copy, out);
    e->api->ReleaseSessionOptions(copy);
    return status;
}

/* ---- Custom kernels ------------------------------------------------------------------------- */

/* An op without inputs or outputs, whose kernel conflicts with any other of the same name. */
typedef struct decoy {
    OrtCustomOp table; /* First, so that it leads back to its decoy. */
    const char *name;
} decoy;

static const char *decoy_name(const OrtCustomOp *op)
{
    return ((const decoy *)op)->name;
}

static const char *decoy_provider(const OrtCustomOp *op)
{
    (void)op;
    return NULL;
}

static size_t decoy_arity(const OrtCustomOp *op)
{
    (void)op;
    return 0;
}

static deputy_status add_decoys(const ort_engine *e, OrtCustomOpDomain *domain,
                                const char *const *ops, size_t count, decoy *decoys)
{
    for (size_t i = 0; i < count; i++) {
        decoys[i] = (decoy){{.version = 1,
                             .GetName = decoy_name,
                             .GetExecutionProviderType = decoy_provider,
                             .GetInputTypeCount = decoy_arity,
                             .GetOutputTypeCount = decoy_arity},
                            ops[i]};
        TRY(ORT_CALL(e, CustomOpDomain_Add, domain, &decoys[i].table));
    }
    return DEPUTY_OK;
}

/* The host refuses a second kernel for an op, and after that a second domain of one name. */
deputy_status probe_kernels(const ort_engine *e, const OrtSessionOptions *host_options,
                            const char *domain, const char *const *ops, size_t count,
                            bool *out_registered)
{
    OrtSessionOptions *copy = NULL;
    OrtCustomOpDomain *second = NULL;
    decoy *decoys = calloc(count + 1, sizeof *decoys);
    deputy_status status = decoys ? copy_quietly(e, host_options, &copy) : fail_memory();
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, CreateCustomOpDomain, domain, &second);
    if (status == DEPUTY_OK)
        status = add_decoys(e, second, ops, count, decoys);
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, AddCustomOpDomain, copy, second);
    *out_registered =
        status == DEPUTY_OK &&
        fails_with(e, copy, count ? "Conflicting with a registered" : "Domain already set");
    e->api->ReleaseSessionOptions(copy);
    e->api->ReleaseCustomOpDomain(second);
    free(decoys);
    return status;
}

/* ---- Whole sessions ------------------------------------------------------------------------- */

static void read_supplied(void *supplied, OrtLoggingLevel severity, const char *category,
                          const char *id, const char *place, const char *message)
{
    (void)severity, (void)category, (void)id, (void)place;
    const char *name = after(message, "Using user supplied initializer with name (");
    const char *end = name ? strrchr(name, ')') : NULL;
    if (end)
        json_object_setn_new_nocheck(supplied, name, (size_t)(end - name), json_true());
}

static deputy_status adapt_copy(const ort_engine *e, OrtSessionOptions *copy, bool optimizes,
                                json_t *supplied)
{
    TRY(override_entry(e, copy, "session.load_model_format", "ONNX"));
    TRY(optimizes ? override_entry(e, copy, "session.disable_cpu_ep_fallback", "0")
                  : ORT_CALL(e, SetSessionGraphOptimizationLevel, copy, ORT_DISABLE_ALL));
    TRY(ORT_CALL(e, SetSessionLogSeverityLevel, copy, ORT_LOGGING_LEVEL_INFO));
    return ORT_CALL(e, SetUserLoggingFunction, copy, read_supplied, supplied);
}

/* A session that is made in two steps takes its providers from the options of the second step, and
 * all else from those of the first. */
deputy_status probe_session(const ort_engine *e, const OrtSessionOptions *host_options,
                            const void *model, size_t bytes, bool optimizes, json_t *supplied,
                            OrtSession **out)
{
    const OrtModelEditorApi *editor = e->api->GetModelEditorApi();
    OrtSessionOptions *copy = NULL;
    OrtSessionOptions *plain = NULL;
    *out = NULL;
    deputy_status status = copy_quietly(e, host_options, &copy);
    if (status == DEPUTY_OK)
        status = adapt_copy(e, copy, optimizes, supplied);
    if (status == DEPUTY_OK)
        status = ORT_CALL(e, CreateSessionOptions, &plain);
    if (status == DEPUTY_OK)
        status = ort_check(
            e, editor->CreateModelEditorSessionFromArray(e->env, model, bytes, copy, out));
    if (status == DEPUTY_OK)
        status = ort_check(e, editor->FinalizeModelEditorSession(*out, plain, NULL));
    if (status != DEPUTY_OK) {
        e->api->ReleaseSession(*out);
        *out = NULL;
    }
    e->api->ReleaseSessionOptions(plain);
    e->api->ReleaseSessionOptions(copy);
    return status;
}
