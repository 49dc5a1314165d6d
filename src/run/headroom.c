#include "run/headroom.h"

#include "os/system_ipc.h"
#include "os/system_memory.h"

#include <stdlib.h>
#include <unistd.h>

#define MB 1048576.0
/* This much is always left, for an engine's code and for what a worker takes between two looks. */
#define RESERVE_BYTES (32 * MB)
/* However much is free, the tuner's workers keep to this many copies of a region, and this much. */
#define MODEST_COPIES 1.4
#define MODEST_BYTES (64 * MB)
/* An engine may take this many times what is expected of it while it compiles. */
#define WORST_FACTOR 8
/* A limit below this leaves no room for any worker, so it is meant for a simulated device. */
#define LEAST_MACHINE_BYTES (128 * MB)

typedef struct room {
    double bytes;
    const char *cause; /* It reads on from "and", and is followed by an amount. */
} room;

static room lesser(room a, room b)
{
    return b.bytes < a.bytes ? b : a;
}

static room machine_room(const options *o)
{
    return (room){system_memory_room(o->sysfs_root), "the system or the cgroup leaves"};
}

/* Before a worker has started, it has all of its address space. */
static room address_room(int process)
{
    return (room){system_address_room(process), "the limit on address space (ulimit -v) leaves"};
}

static deputy_status check_fit(const char *what, double bytes, room left)
{
    if (bytes + RESERVE_BYTES <= left.bytes)
        return DEPUTY_OK;
    return fail(DEPUTY_NO_MEMORY, "%s needs about %.0f MB, and %s %.0f MB", what,
                (bytes + RESERVE_BYTES) / MB, left.cause, fmax(left.bytes, 0) / MB);
}

/* ---- What a tuning holds --------------------------------------------------------------------- */

static double unbacked_bytes(void)
{
    process_usage own = system_own_usage();
    return (double)(own.resident_bytes - own.file_bytes);
}

/* Memory that they share with this process is counted here. */
static process_usage workers_usage(const headroom *h)
{
    process_usage sum = {0};
    for (uint32_t b = 0; b < COUNT_OF(h->workers->open); b++) {
        int process = h->workers->open[b] ? backend_process(h->workers->open[b]) : 0;
        process_usage one = process > 0 ? system_process_usage(process) : (process_usage){0};
        sum.resident_bytes += one.resident_bytes - one.shared_bytes;
        sum.file_bytes += one.file_bytes;
    }
    return sum;
}

/* The workers' files are their code and, while they compile, weights that are counted already. */
static room tuning_room(const headroom *h)
{
    if (isinf(h->limit_bytes))
        return machine_room(h->options);
    process_usage workers = workers_usage(h);
    double code = fmin((double)workers.file_bytes, RESERVE_BYTES * h->workers->count);
    double held = h->session_bytes + fmax(unbacked_bytes() - h->process_bytes, 0) +
                  (double)(workers.resident_bytes - workers.file_bytes) + code;
    return lesser(machine_room(h->options), (room){h->limit_bytes - held, "max_memory_mb leaves"});
}

static deputy_status check_growth(const memory_guard *guard)
{
    room left = tuning_room((const headroom *)guard);
    if (left.bytes >= RESERVE_BYTES)
        return DEPUTY_OK;
    return fail(DEPUTY_NO_MEMORY, "the worker was ended as it grew, since %s only %.0f MB",
                left.cause, fmax(left.bytes, 0) / MB);
}

static bool describes_another_device(const options *o, const target_table *table)
{
    bool is_simulated = false;
    for (uint32_t t = 0; t < table->count; t++)
        is_simulated |= target_capabilities(table, (int)t)->timing != DEPUTY_TIMING_MEASURED;
    return is_simulated && o->max_memory_mb * MB < LEAST_MACHINE_BYTES;
}

/* A standby holds the weights twice: as the model has them, and as its kernels have packed them. */
headroom headroom_begin(const options *o, const backend_set *workers, const target_table *table,
                        const deputy_graph *region, double share, double other_bytes)
{
    footprint size = graph_footprint(region);
    bool is_bounded = !isnan(o->max_memory_mb) && !describes_another_device(o, table);
    return (headroom){
        .guard.check = check_growth,
        .options = o,
        .workers = workers,
        .limit_bytes = is_bounded ? o->max_memory_mb * MB : INFINITY,
        .session_bytes = (double)(2 * size.weights + size.tensors) / share + other_bytes,
        .process_bytes = unbacked_bytes(),
        .copy_bytes = (double)(size.weights + size.tensors),
    };
}

void headroom_set_shapes(headroom *h, const deputy_graph *shaped)
{
    footprint size = graph_footprint(shaped);
    double copy_bytes = (double)(size.weights + size.tensors);
    h->session_bytes += fmax(copy_bytes - h->copy_bytes, 0);
    h->copy_bytes = copy_bytes;
}

static double modest_bytes(const headroom *h)
{
    return MODEST_COPIES * h->copy_bytes + MODEST_BYTES;
}

static double private_bytes(const headroom *h)
{
    process_usage workers = workers_usage(h);
    return (double)(workers.resident_bytes - workers.file_bytes);
}

uint32_t headroom_most_plans(const headroom *h)
{
    double bytes = fmin(modest_bytes(h), tuning_room(h).bytes + private_bytes(h)) - RESERVE_BYTES;
    return (uint32_t)fmin(fmax(bytes / (h->copy_bytes + 1), 1), UINT16_MAX);
}

/* ---- Checks ---------------------------------------------------------------------------------- */

static room make_tuning_room(headroom *h, double bytes)
{
    room left = tuning_room(h);
    while ((bytes + RESERVE_BYTES > left.bytes || private_bytes(h) + bytes > modest_bytes(h)) &&
           h->free_one && h->free_one(h->user))
        left = tuning_room(h);
    h->guard.is_armed = left.bytes < WORST_FACTOR * (h->copy_bytes + RESERVE_BYTES);
    return left;
}

deputy_status headroom_make(const environment *env, const backend *b, size_t bytes)
{
    room left =
        env->headroom ? make_tuning_room(env->headroom, (double)bytes) : machine_room(env->options);
    int process = backend_is_isolated(b) ? backend_process(b) : getpid();
    return check_fit("a slice", (double)bytes, lesser(left, address_room(process)));
}

static double mapped_bytes(const deputy_graph *model)
{
    deputy_location *locations = NULL;
    double bytes = 0;
    if (graph_locate_weights(model, &locations) != DEPUTY_OK)
        return 0;
    for (uint32_t t = 0; t < model->tensor_count; t++)
        bytes += locations[t].file ? (double)model->tensors[t].bytes : 0;
    free(locations);
    return bytes;
}

/* ONNX Runtime frees each weight as it packs it, which a standby cannot. Those that lie in no file
 * of their own are held a third time, by the host, until the standby is ready. */
deputy_status headroom_check_standby(const options *o, const deputy_graph *model)
{
    double weights = (double)graph_weight_bytes(model);
    if (weights < HEAVY_WEIGHTS_BYTES)
        return DEPUTY_OK;
    TRY(check_fit("a standby", weights + RESERVE_BYTES,
                  lesser(machine_room(o), address_room(getpid()))));
    if (model->format != DEPUTY_ONNX || !(o->max_memory_mb * MB >= LEAST_MACHINE_BYTES))
        return DEPUTY_OK;
    return check_fit("a standby", 3 * weights - mapped_bytes(model),
                     (room){o->max_memory_mb * MB, "max_memory_mb allows"});
}
