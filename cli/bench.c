/* A machine's speed drifts within seconds, so the contenders take turns in short rounds, and each
 * is compared with the host's time in the same round. */
#include "bench.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TURN (15 * MILLISECOND)
#define SETTLING (30 * MILLISECOND) /* For an engine's idle threads to stop spinning. */
#define MIN_ROUNDS 6                /* The fewest that give a median a 95% interval. */
#define MAX_CALLS_A_TURN 256
#define MAX_SAMPLES 12

/* ---- Opening the contenders ---- */

typedef enum purpose { TO_TUNE, TO_START, TO_RACE } purpose;

static size_t add_changes(deputy_option *changes, size_t count, const deputy_option *more)
{
    for (; more->key; more++)
        changes[count++] = *more;
    return count;
}

static deputy_status open_entrant(invocation *call, const lineup *l, size_t which, purpose why,
                                  model *out)
{
    static const deputy_option quiet[] = {{"report", ""}, {"trace", ""}, {"metrics", ""}, {0}};
    static const deputy_option greedy[] = {
        {"policy", "coverage"}, {"pin", ""},           {"bundle", ""},      {"max_latency_ms", ""},
        {"max_power_mw", ""},   {"max_memory_mb", ""}, {"strict", "false"}, {0}};
    deputy_option changes[20] = {0};
    size_t count = 0;
    if (which != THE_PLAN || why != TO_RACE)
        count = add_changes(changes, count, quiet);
    if (which > THE_PLAN) {
        count = add_changes(changes, count, greedy);
        changes[count++] = (deputy_option){"backends", l->entrants[which].spec};
    }
    if (why != TO_TUNE)
        changes[count++] = (deputy_option){"retune", "false"};
    if (why != TO_RACE)
        changes[count++] = (deputy_option){"log_level", "off"}; /* The race will say the same. */
    if (why == TO_START && call->options->planning == PLANNING_BACKGROUND)
        changes[count++] = (deputy_option){"planning", "background"};
    return model_open(call, changes, which == HOST_ALONE ? DEPUTY_HOST_ALONE : 0, out);
}

static deputy_status warm_up(model *m)
{
    TRY(model_run(m, m->first));
    return m->session ? model_wait(m) : DEPUTY_OK;
}

/* ---- In child processes, which load no engine into this one ---- */

typedef deputy_status errand(invocation *call, lineup *l, size_t which);

static deputy_status in_child(errand *run, invocation *call, lineup *l, size_t which)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        l->status = run(call, l, which);
        text_format(l->message, sizeof l->message, "%s", status_message());
        _exit(0);
    }
    int how = 0;
    if (child < 0 || waitpid(child, &how, 0) < 0)
        return fail_errno("cannot run a process for the benchmark");
    if (how != 0)
        return fail(DEPUTY_CRASHED, "the process that was running \"%s\" crashed",
                    l->entrants[which].name);
    return fail(l->status, "%s", l->message);
}

static void enter_backend(lineup *l, const char *name, const char *kind, const char *argument)
{
    if (l->count == MAX_CONTENDERS || strcmp(name, "cpu") == 0)
        return;
    struct entrant *e = &l->entrants[l->count++];
    text_format(e->name, sizeof e->name, "all on %s", name);
    char *end = e->spec + strlen(text_format(e->spec, sizeof e->spec, "%s=%s:", name, kind));
    for (; *argument && end + 2 < e->spec + sizeof e->spec; *end++ = *argument++)
        if (*argument == ',')
            *end++ = '\\';
}

static deputy_status enter_backends(invocation *call, lineup *l, size_t unused)
{
    (void)unused;
    const options *o = call->options;
    for (uint32_t i = 0; i < o->backend_count; i++)
        enter_backend(l, o->backends[i].name, o->backends[i].kind, o->backends[i].argument);
    if (o->backends_named)
        return DEPUTY_OK;
    json_t *list = NULL, *b = NULL;
    size_t i = 0;
    TRY(fetch_list(call, deputy_list_backends, &list));
    json_array_foreach (json_object_get(list, "backends"), i, b)
        if (json_is_true(json_object_get(b, "usable")) &&
            json_is_true(json_object_get(b, "default")))
            enter_backend(l, text_at(b, "name"), text_at(b, "kind"), text_at(b, "argument"));
    json_decref(list);
    return DEPUTY_OK;
}

static deputy_status tune(invocation *call, lineup *l, size_t which)
{
    model m;
    deputy_status status = open_entrant(call, l, which, TO_TUNE, &m);
    if (status == DEPUTY_OK)
        status = model_load_inputs(&m, STAND_IN_NOISE);
    if (status == DEPUTY_OK)
        status = warm_up(&m);
    model_close(&m);
    return status;
}

/* Starts as an application would. Reading the input is no part of the time. */
static deputy_status time_start(model *m, int64_t opening, struct entrant *e)
{
    TRY(model_load_inputs(m, STAND_IN_NOISE));
    m->has_run = true; /* No progress line, which would be timed too. */
    int64_t start = clock_now();
    TRY(model_run(m, m->first));
    e->first_answer_ms = (double)(opening + clock_now() - start) / MILLISECOND;
    TRY(warm_up(m));
    TRY(warm_up(m));
    size_t bytes = system_family_peak_bytes(getpid());
    e->peak_memory_mb = bytes ? (double)bytes / (1024 * 1024) : NAN;
    return DEPUTY_OK;
}

static deputy_status start_afresh(invocation *call, lineup *l, size_t which)
{
    model m;
    int64_t start = clock_now();
    deputy_status status = open_entrant(call, l, which, TO_START, &m);
    if (status == DEPUTY_OK)
        status = time_start(&m, clock_now() - start, &l->entrants[which]);
    model_close(&m);
    return status;
}

static deputy_status line_up(invocation *call, lineup *l)
{
    *l = (lineup){.count = 2, .entrants = {{.name = "host alone"}, {.name = "plan"}}};
    TRY(in_child(enter_backends, call, l, THE_PLAN));
    for (size_t i = THE_PLAN; i < l->count && call->options->cache_dir; i++)
        TRY(in_child(tune, call, l, i));
    for (size_t i = 0; i < l->count; i++)
        TRY(in_child(start_afresh, call, l, i));
    return DEPUTY_OK;
}

/* ---- The race ---- */

static deputy_status compare_answers(void *user, const char *name, const deputy_buffer *inputs)
{
    (void)name;
    race *r = user;
    r->samples++;
    for (contender *c = r->contenders; c < r->contenders + r->count; c++) {
        TRY(model_run(&c->model, inputs));
        for (uint32_t i = 0; i < c->model.output_count; i++)
            agreement_add(&c->agreements[i], &c->model.outputs[i],
                          &r->contenders[HOST_ALONE].model.outputs[i]);
    }
    return DEPUTY_OK;
}

/* The clock would time a simulator or an emulator, and not the device that it stands for. */
static deputy_status read_source(contender *c)
{
    c->source = "measured";
    if (!c->model.session)
        return DEPUTY_OK;
    json_decref(c->report);
    TRY(model_report(&c->model, &c->report));
    const char *source = text_at(json_object_get(c->report, "summary"), "source");
    c->source = source[0] ? source : c->source;
    return DEPUTY_OK;
}

static deputy_status prepare(invocation *call, const lineup *l, race *r)
{
    for (size_t i = 0; i < l->count; i++) {
        contender *c = &r->contenders[r->count++];
        c->entrant = &l->entrants[i];
        TRY(open_entrant(call, l, i, TO_RACE, &c->model));
        c->agreements = POOL_NEW(&c->model.pool, agreement, c->model.output_count);
        c->call_ms = POOL_NEW(&c->model.pool, double, MAX_ROUNDS *MAX_CALLS_A_TURN);
        TRY(c->model.pool.failed ? fail_memory() : model_load_inputs(&c->model, STAND_IN_NOISE));
        TRY(warm_up(&c->model));
    }
    const model *host = &r->contenders[HOST_ALONE].model;
    TRY(model_each_sample(host, MAX_SAMPLES, compare_answers, r));
    if (r->samples == 0)
        TRY(compare_answers(r, "", host->first));
    for (contender *c = r->contenders; c < r->contenders + r->count; c++) {
        TRY(warm_up(&c->model));
        TRY(warm_up(&c->model));
        TRY(read_source(c));
    }
    return DEPUTY_OK;
}

static deputy_status take_turn(contender *c, size_t round)
{
    model *m = &c->model;
    double *times = c->call_ms + c->call_count;
    size_t count = 0;
    /* The first call finds the caches cold, so it counts only if there is time for no other. */
    bool cold = true;
    for (int64_t now = clock_now(), end = now + TURN; now < end && count < MAX_CALLS_A_TURN;
         cold = false) {
        int64_t start = now;
        TRY(api(
            deputy_model_run(m->handle, m->first, m->input_count, m->answers, m->output_count)));
        now = clock_now();
        if (!cold || now >= end)
            times[count++] = (double)(now - start) / MILLISECOND;
    }
    c->call_count += count;
    c->round_ms[round] = median_of(times, count);
    return DEPUTY_OK;
}

static deputy_status run_rounds(race *r, double seconds)
{
    bool threaded = number_at(r->contenders[THE_PLAN].report, "threads") != 1;
    int64_t end = clock_now() + (int64_t)(seconds * SECOND);
    for (; r->rounds < MIN_ROUNDS || (clock_now() < end && r->rounds < MAX_ROUNDS); r->rounds++) {
        for (size_t turn = 0; turn < r->count; turn++) {
            contender *c = &r->contenders[(turn + r->rounds) % r->count];
            if (strcmp(c->source, "measured") != 0)
                continue;
            if (threaded)
                clock_sleep(SETTLING);
            TRY(take_turn(c, r->rounds));
        }
    }
    for (contender *c = r->contenders; c < r->contenders + r->count; c++)
        TRY(read_source(c));
    return DEPUTY_OK;
}

static deputy_status compete(invocation *call, lineup *l, race *r)
{
    double seconds = 5;
    TRY(flag_number(call, "seconds", 0, 3600, &seconds));
    TRY(line_up(call, l));
    TRY(prepare(call, l, r));
    TRY(run_rounds(r, seconds));
    json_t *figures = bench_figures(r);
    if (!figures || flag_text(call, "json")) {
        TRY(print_json(figures));
    } else {
        bench_print(figures);
        json_decref(figures);
    }
    return api(deputy_session_check_limits(r->contenders[THE_PLAN].model.session));
}

static deputy_status bench(invocation *call)
{
    lineup *l = mmap(NULL, sizeof *l, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (l == MAP_FAILED)
        return fail_memory();
    race *r = POOL_NEW(&call->pool, race, 1);
    deputy_status status = r ? compete(call, l, r) : fail_memory();
    for (size_t i = 0; r && i < r->count; i++) {
        model_close(&r->contenders[i].model);
        json_decref(r->contenders[i].report);
    }
    munmap(l, sizeof *l);
    return status;
}

const command bench_command = {
    .name = "bench",
    .operands = {"MODEL"},
    .summary = "Time the plan beside the host alone and each greedy plan",
    .description =
        "Times the plan, the host alone, and for each backend the plan that gives it all "
        "that it gets right. They take turns in short rounds, so the ratios hold on a "
        "noisy machine. Start-up and memory are measured in fresh processes.",
    .flags = {{"seconds", "SECONDS", "How long the rounds go on (default: 5)"},
              JSON_FLAG,
              INPUT_FLAG,
              SHAPE_FLAG,
              {.name = "samples"},
              {.name = "threads"},
              {.name = "backends"}},
    .examples = {"model.tflite --samples photos/", "model.onnx --threads 2 --seconds 20 --json"},
    .takes_options = true,
    .run = bench,
};
