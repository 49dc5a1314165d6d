#include "app/version.h"

#include "app/router.h"
#include "base/clock.h"
#include "files/model_file.h"
#include "journal/log.h"
#include "os/file.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct version {
    atomic_int references;
    deputy_format format;
    const host *host;
    deputy_options *given;
    version *beside; /* It owns the source's data and library, or is NULL. */
    model_source source;
    pool pool;
    model_ports ports;
    int width;
    router *router;

    pthread_mutex_t lock;
    pthread_cond_t has_idle;
    void *instances[MAX_IN_FLIGHT];
    bool busy[MAX_IN_FLIGHT];
    int instance_count;
    bool loading, full;
};

static void destroy(version *v)
{
    router_close(v->router);
    while (v->instance_count)
        v->host->unload(v->instances[--v->instance_count]);
    session_release(v->source.session);
    if (v->beside) {
        version_release(v->beside);
    } else {
        if (v->source.library)
            v->host->close(v->source.library);
        free(v->source.data);
    }
    given_destroy(v->given);
    pool_free(&v->pool);
    pthread_cond_destroy(&v->has_idle);
    pthread_mutex_destroy(&v->lock);
    free(v);
}

static deputy_status read_model(version *v, const version_origin *origin)
{
    model_source *source = &v->source;
    if (origin->path) {
        source->path = pool_text(&v->pool, origin->path);
        TRY(source->path ? file_read(origin->path, SIZE_MAX / 2, &source->data, &source->bytes)
                         : fail_memory());
        return model_file_recognize(origin->path, source->data, source->bytes, &v->format);
    }
    TRY(model_file_recognize("the model", origin->data, origin->bytes, &v->format));
    if (posix_memalign(&source->data, HOST_ALIGNMENT, origin->bytes + DEPUTY_BUFFER_PADDING) != 0)
        return fail_memory();
    source->bytes = origin->bytes;
    memcpy(source->data, origin->data, origin->bytes);
    return DEPUTY_OK;
}

static void borrow_model(version *v, version *beside)
{
    v->beside = version_retain(beside);
    v->format = beside->format;
    v->host = beside->host;
    v->source = beside->source;
    v->source.is_beside = true;
    v->source.session = beside->source.session ? session_retain(beside->source.session) : NULL;
}

static deputy_status take_options(version *v, const deputy_options *given, const char *path)
{
    TRY(given_copy(given, &v->given));
    if (!path || given_get(given, "model_name"))
        return DEPUTY_OK;
    const char *slash = strrchr(path, '/');
    return given_set(v->given, "model_name", slash ? slash + 1 : path, false);
}

static deputy_status load_first(version *v)
{
    pool borrowed = {0};
    model_ports ports;
    TRY(v->host->load(&v->source, NULL, &v->instances[0]));
    v->instance_count = 1;
    deputy_status status = v->host->describe(v->instances[0], &borrowed, &ports);
    if (status == DEPUTY_OK)
        status = ports_copy(&v->pool, &ports, &v->ports);
    pool_free(&borrowed);
    TRY(status);
    for (size_t i = 0; i < ports.input_count + ports.output_count; i++)
        if (v->ports.inputs[i].type == DEPUTY_TYPE_OTHER)
            return fail(DEPUTY_UNSUPPORTED,
                        "\"%s\" is not a tensor of numbers; attach Deputy to the host to run "
                        "this model",
                        v->ports.inputs[i].name);
    return DEPUTY_OK;
}

static deputy_status run_locally(void *owner, deputy_call *call)
{
    return version_run_locally(owner, call);
}

static deputy_status open_host(version *v, const options *o, const version_origin *origin)
{
    session_host about = {.format = v->format, .reader = origin->reader};
    log_set_level(o->log_level);
    v->host = v->format == DEPUTY_TFLITE ? &litert_host : &onnxruntime_host;
    v->source.threads = o->threads;
    TRY(v->host->open(o, origin->host_alone, &about, &v->source.library));
    return origin->host_alone ? DEPUTY_OK : session_create(v->given, &about, &v->source.session);
}

/* A remote model has the ports of only one signature, so it answers for no other. */
static deputy_status load(version *v, const options *o, const version_origin *origin)
{
    const char *name = v->source.path ? v->source.path : "the model";
    if (o->signature && v->format != DEPUTY_TFLITE)
        return fail(DEPUTY_INVALID,
                    "%s: `signature` is set, but only a TFLite model has signatures", name);
    v->source.signature = o->signature ? pool_text(&v->pool, o->signature) : NULL;
    if (v->pool.failed)
        return fail_memory();
    if (!v->beside)
        TRY(open_host(v, o, origin));
    TRY(status_context(load_first(v), "%s", name));
    v->width = v->ports.stateful ? 1 : o->in_flight;
    local_model local = {run_locally, v, v->format, &v->ports, v->source.session};
    return local.session && !v->beside && !origin->reader ? router_open(&local, &v->router)
                                                          : DEPUTY_OK;
}

deputy_status version_open(const version_origin *origin, const deputy_options *given, version **out)
{
    *out = NULL;
    version *v = calloc(1, sizeof *v);
    if (!v)
        return fail_memory();
    v->references = 1;
    pthread_mutex_init(&v->lock, NULL);
    clock_init_condition(&v->has_idle);
    options *o = NULL;
    if (origin->beside)
        borrow_model(v, origin->beside);
    deputy_status status = origin->beside ? DEPUTY_OK : read_model(v, origin);
    if (status == DEPUTY_OK)
        status = take_options(v, given, origin->path);
    if (status == DEPUTY_OK)
        status = options_resolve(v->given, NULL, &o);
    if (status == DEPUTY_OK)
        status = load(v, o, origin);
    options_release(o);
    if (status == DEPUTY_OK)
        *out = v;
    else
        destroy(v);
    return status;
}

version *version_retain(version *v)
{
    v->references++;
    return v;
}

bool version_release(version *v)
{
    if (!v || --v->references > 0)
        return false;
    destroy(v);
    return true;
}

deputy_format version_format(const version *v)
{
    return v->format;
}

session *version_session(const version *v)
{
    return v->source.session;
}

journal *version_journal(const version *v)
{
    return version_session(v) ? session_journal(version_session(v)) : NULL;
}

const model_ports *version_ports(const version *v)
{
    return &v->ports;
}

deputy_status version_locate_ports(version *v, pool *p, port_places *out)
{
    return v->host->locate ? v->host->locate(&v->source, v->instances[0], p, out) : DEPUTY_OK;
}

const deputy_options *version_first_options(const version *v)
{
    return v->given;
}

deputy_status version_copy_options(const version *v, deputy_options **out)
{
    TRY(v->source.session ? session_given(v->source.session, out) : given_copy(v->given, out));
    deputy_status status =
        v->beside ? given_set(*out, "signature", v->source.signature, true) : DEPUTY_OK;
    if (status != DEPUTY_OK) {
        given_destroy(*out);
        *out = NULL;
    }
    return status;
}

int version_width(const version *v)
{
    return v->width;
}

/* Called with the lock held. If it fails, calls take turns on the instances that there are. */
static void add_instance(version *v)
{
    void *instance = NULL;
    v->loading = true;
    pthread_mutex_unlock(&v->lock);
    bool loaded = v->host->load(&v->source, v->instances[0], &instance) == DEPUTY_OK;
    if (!loaded)
        log_line(DEPUTY_LOG_WARNING, "no more calls will overlap: %s", status_message());
    pthread_mutex_lock(&v->lock);
    v->loading = false;
    v->full = !loaded;
    if (loaded)
        v->instances[v->instance_count++] = instance;
    pthread_cond_broadcast(&v->has_idle);
}

static int take_instance(version *v)
{
    pthread_mutex_lock(&v->lock);
    for (;;) {
        for (int i = 0; i < v->instance_count; i++) {
            if (!v->busy[i]) {
                v->busy[i] = true;
                pthread_mutex_unlock(&v->lock);
                return i;
            }
        }
        if (v->instance_count < v->width && !v->loading && !v->full)
            add_instance(v);
        else
            clock_wait(&v->has_idle, &v->lock, NEVER);
    }
}

static void give_back(version *v, int instance)
{
    pthread_mutex_lock(&v->lock);
    v->busy[instance] = false;
    pthread_cond_signal(&v->has_idle);
    pthread_mutex_unlock(&v->lock);
}

deputy_status version_shapes(version *v, const deputy_buffer *inputs, deputy_buffer *outputs)
{
    if (!v->host->shapes)
        return DEPUTY_OK;
    int i = take_instance(v);
    deputy_status status = v->host->shapes(v->instances[i], inputs, outputs);
    give_back(v, i);
    return status;
}

deputy_status version_run_locally(version *v, deputy_call *call)
{
    int i = take_instance(v);
    deputy_status status = v->host->run(v->instances[i], call);
    give_back(v, i);
    return status;
}

deputy_status version_run(version *v, answer *a)
{
    return v->router ? router_answer(v->router, a) : version_run_locally(v, &a->call);
}

deputy_status version_forget(version *v)
{
    if (!v->ports.stateful)
        return DEPUTY_OK;
    /* Loaded before the other is unloaded, so that their regions keep their plans. */
    void *fresh;
    TRY(v->host->load(&v->source, NULL, &fresh));
    v->host->unload(v->instances[0]);
    v->instances[0] = fresh;
    return DEPUTY_OK;
}
