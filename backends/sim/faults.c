/* Decides when a fault is due, and commits it. Some end the process: that is what they are for. */
#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct leak {
    struct leak *next;
    int descriptor; /* Or -1. */
    char bytes[];
};

void faults_free(injector *in)
{
    while (in->leaks) {
        struct leak *leak = in->leaks;
        in->leaks = leak->next;
        if (leak->descriptor >= 0)
            close(leak->descriptor);
        free(leak);
    }
    free(in->text);
}

static bool contains(range r, int64_t value)
{
    return value >= r.first && value <= r.last;
}

static bool has_name(const char *glob, const deputy_graph *g, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (output_of(g, node, i) && fnmatch(glob, output_of(g, node, i)->name, 0) == 0)
            return true;
    return fnmatch(glob, node->name, 0) == 0;
}

static bool is_output(const deputy_graph *g, int32_t t)
{
    for (uint32_t i = 0; i < g->output_count; i++)
        if (g->outputs[i] == t)
            return true;
    return false;
}

static const deputy_node *producer_of(const deputy_graph *g, int32_t t)
{
    for (const deputy_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        for (uint32_t i = 0; t != DEPUTY_NO_TENSOR && i < node->output_count; i++)
            if (node->outputs[i] == t)
                return node;
    return NULL;
}

/* Whether an op that matches computes the tensor, which the slice does not have to store. As an
 * engine does, this looks through the quantisation nodes between two ONNX ops. */
static bool is_fused_from(const char *glob, const deputy_graph *g, int32_t t)
{
    for (const deputy_node *node; !is_output(g, t) && (node = producer_of(g, t));) {
        if (fnmatch(glob, node->op, 0) == 0)
            return true;
        if (!(node->flags & (DEPUTY_NODE_JOINS_CONSUMER | DEPUTY_NODE_JOINS_PRODUCER)) ||
            node->input_count == 0)
            break;
        t = node->inputs[0];
    }
    return false;
}

static bool is_fused(const char *glob, const deputy_graph *g, const deputy_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (is_fused_from(glob, g, node->inputs[i]))
            return true;
    return false;
}

bool fault_picks(const fault *f, const deputy_graph *g, const deputy_node *node)
{
    return contains(f->index, node->index) && (!f->op || fnmatch(f->op, node->op, 0) == 0) &&
           (!f->name || has_name(f->name, g, node)) && (!f->fused || is_fused(f->fused, g, node));
}

fault_set faults_select(const injector *in, phase when, const deputy_graph *g, const char *mode)
{
    fault_set selected = 0;
    for (uint32_t i = 0; i < in->count; i++) {
        const fault *f = &in->faults[i];
        if (f->phase != when || !(in->serving ? f->when_serving : f->when_tuning) ||
            (f->mode && strcmp(f->mode, mode) != 0))
            continue;
        bool found = !f->picks_nodes;
        for (uint32_t n = 0; !found && n < g->node_count; n++)
            found = fault_picks(f, g, &g->nodes[n]);
        selected |= (fault_set)found << i;
    }
    return selected;
}

/* The file grows by a byte a call. Appending is atomic, so processes can share it. */
static deputy_status count_in_file(const deputy_core *core, const char *path, int64_t *out)
{
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    *out = file >= 0 && write(file, ".", 1) == 1 ? lseek(file, 0, SEEK_CUR) : -1;
    int error = errno;
    if (file >= 0)
        close(file);
    return *out > 0 ? DEPUTY_OK
                    : FAIL(DEPUTY_FAILED, "cannot count calls in %s: %s", path, strerror(error));
}

static deputy_status count_call(const deputy_core *core, fault *f, bool *out_due)
{
    *out_due = false;
    if (f->trigger && access(f->trigger, F_OK) != 0)
        return DEPUTY_OK;
    int64_t call = ++f->calls;
    if (f->counter)
        TRY(count_in_file(core, f->counter, &call));
    *out_due = contains(f->call, call) && call % (int64_t)f->every == 0;
    return DEPUTY_OK;
}

static deputy_status leak(injector *in, size_t bytes, bool with_descriptor)
{
    const deputy_core *core = in->core;
    struct leak *lost = malloc(sizeof *lost + bytes);
    if (!lost)
        return FAIL_MEMORY();
    memset(lost->bytes, 0xa5, bytes); /* Writing makes the leaked memory resident. */
    lost->descriptor = with_descriptor ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    lost->next = in->leaks;
    in->leaks = lost;
    if (with_descriptor && lost->descriptor < 0)
        return FAIL(DEPUTY_NO_MEMORY, "injected leak: %s", strerror(errno));
    return DEPUTY_OK;
}

static _Noreturn void die(int signal_number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    abort();
}

static deputy_status linger_alone(injector *in, double ms)
{
    const deputy_core *core = in->core;
    bool overlapped = ++in->callers > 1;
    clock_sleep_ns(ms * 1e6);
    overlapped |= in->callers-- > 1;
    return overlapped ? FAIL(DEPUTY_FAILED, "injected fault: two calls at once") : DEPUTY_OK;
}

static deputy_status commit(injector *in, const fault *f)
{
    const deputy_core *core = in->core;
    switch (f->kind) {
    case FAULT_ERROR:
        return FAIL(DEPUTY_FAILED, "injected error");
    case FAULT_CRASH:
        die(SIGSEGV);
    case FAULT_ABORT:
        die(SIGABRT);
    case FAULT_EXIT:
        exit(0);
    case FAULT_HANG:
        clock_sleep_ns(f->size * 1e6);
        return DEPUTY_OK;
    case FAULT_RESET:
        in->resets++;
        return FAIL(DEPUTY_RESET, "injected device reset");
    case FAULT_LEAK_MEMORY:
        return leak(in, (size_t)fmin(f->size * 0x1p20, 0x1p31), false);
    case FAULT_LEAK_FILES:
        for (int64_t i = 0; i < (int64_t)ceil(f->size); i++)
            TRY(leak(in, 0, true));
        return DEPUTY_OK;
    case FAULT_ONE_THREAD:
        return pthread_equal(pthread_self(), in->opener)
                   ? DEPUTY_OK
                   : FAIL(DEPUTY_FAILED, "injected fault: not the thread that opened the device");
    case FAULT_ONE_CALL:
        return linger_alone(in, f->size);
    default:
        return DEPUTY_OK;
    }
}

deputy_status faults_strike(injector *in, fault_set selected, fault_set *out_due)
{
    /* All count the call before any can end it. */
    *out_due = 0;
    for (uint32_t i = 0; i < in->count; i++) {
        bool due = false;
        if (selected >> i & 1)
            TRY(count_call(in->core, &in->faults[i], &due));
        *out_due |= (fault_set)due << i;
    }
    for (uint32_t i = 0; i < in->count; i++)
        if (*out_due >> i & 1)
            TRY(commit(in, &in->faults[i]));
    return DEPUTY_OK;
}
