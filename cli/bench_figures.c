#include "bench.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A median and its 95% interval. */
typedef struct estimate {
    double median, low, high;
} estimate;

/* One contender's. A figure that was not measured is NaN. */
typedef struct figures {
    const contender *contender;
    estimate ms, speedup;
    double p90_ms, p99_ms, calls_per_second, first_answer_ms, peak_memory_mb, error;
} figures;

static int compare_numbers(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

/* The interval holds whatever the distribution, since the number of values that fall below the true
 * median is binomial. It sorts the values. */
static estimate estimate_median(double *values, size_t count)
{
    double median = bench_median(values, count);
    size_t left_out = 0;
    double log_chance = -(double)count * M_LN2, tail = exp(log_chance);
    for (; left_out + 1 < count / 2; left_out++) {
        log_chance += log((double)(count - left_out) / (double)(left_out + 1));
        tail += exp(log_chance);
        if (tail > 0.025)
            break;
    }
    return (estimate){median, values[left_out], values[count - 1 - left_out]};
}

static double percentile(const double *sorted, size_t count, double share)
{
    return sorted[(size_t)ceil(share * (double)count) - 1];
}

static void add_times(figures *f, contender *c, const contender *host, size_t rounds)
{
    double values[MAX_ROUNDS], total = 0;
    memcpy(values, c->round_ms, rounds * sizeof *values);
    f->ms = estimate_median(values, rounds);
    for (size_t i = 0; i < rounds; i++)
        values[i] = host->round_ms[i] / c->round_ms[i];
    f->speedup = estimate_median(values, rounds);
    qsort(c->call_ms, c->call_count, sizeof *c->call_ms, compare_numbers);
    for (size_t i = 0; i < c->call_count; i++)
        total += c->call_ms[i];
    f->p90_ms = percentile(c->call_ms, c->call_count, 0.9);
    f->p99_ms = percentile(c->call_ms, c->call_count, 0.99);
    f->calls_per_second = 1000 * (double)c->call_count / total;
    f->first_answer_ms = c->entrant->first_answer_ms;
    f->peak_memory_mb = c->entrant->peak_memory_mb;
}

static figures figures_of(race *r, contender *c)
{
    const model_summary *s = &c->summary;
    figures f = {.contender = c,
                 .ms = {s->latency_ms, NAN, NAN},
                 .speedup = {s->cpu_latency_ms / s->latency_ms, NAN, NAN}};
    f.p90_ms = f.p99_ms = f.calls_per_second = f.first_answer_ms = f.peak_memory_mb = NAN;
    for (uint32_t i = 0; i < c->model.output_count; i++)
        f.error = fmax(f.error, c->agreements[i].difference.error);
    if (c->call_count)
        add_times(&f, c, &r->contenders[HOST_ALONE], r->rounds);
    return f;
}

/* ---- As JSON ---- */

static json_t *interval_json(estimate e)
{
    return isnan(e.low) ? json_null() : json_pack("[oo]", number_json(e.low), number_json(e.high));
}

static json_t *count_json(double count)
{
    return isnan(count) ? json_null() : json_integer((json_int_t)count);
}

static json_t *row_json(const figures *f)
{
    const contender *c = f->contender;
    // clang-format off
    return json_pack("{so ss sI so so so so so so so so so so sI so}",
        "name", text_json(c->entrant->name),
        "source", c->summary.source,
        "calls", (json_int_t)c->call_count,
        "median_ms", number_json(f->ms.median),
        "median_interval_ms", interval_json(f->ms),
        "p90_ms", number_json(f->p90_ms),
        "p99_ms", number_json(f->p99_ms),
        "speedup", number_json(f->speedup.median),
        "speedup_interval", interval_json(f->speedup),
        "calls_per_second", number_json(f->calls_per_second),
        "first_answer_ms", number_json(f->first_answer_ms),
        "peak_memory_mb", number_json(f->peak_memory_mb),
        "error", number_json(f->error),
        "nodes_off_cpu", (json_int_t)c->summary.nodes_off_cpu,
        "fallbacks", count_json(c->summary.fallbacks));
    // clang-format on
}

static json_t *table_json(const race *r, const figures *rows)
{
    json_t *list = json_array();
    for (size_t i = 0; i < r->count; i++)
        json_array_append_new(list, row_json(&rows[i]));
    const contender *plan = &r->contenders[THE_PLAN];
    return json_pack("{si so so so sI sI sb so}", "schema", 1, "model",
                     text_json(plan->model.call->settings.model_name), "host",
                     text_json(plan->summary.host), "threads", count_json(plan->summary.threads),
                     "rounds", (json_int_t)r->rounds, "samples", (json_int_t)r->samples,
                     "synthetic", plan->model.made_up, "contenders", list);
}

/* ---- For a terminal ---- */

static const char *with_interval(char out[64], estimate e, const char *source)
{
    if (isnan(e.low))
        return text_format(out, 64, "%s %s", FIGURE(e.median, ""), isnan(e.median) ? "" : source);
    return text_format(out, 64, "%s (%s-%s)", FIGURE(e.median, ""), FIGURE(e.low, ""),
                       FIGURE(e.high, ""));
}

static void print_notes(const contender *c)
{
    const char *name = SAFE(c->entrant->name);
    if (c->call_count == 0)
        printf("%s: %s, so nothing was timed here, and no figure is a device's.\n", name,
               c->summary.source);
    else if (c->model.session && c->summary.nodes_off_cpu == 0)
        printf("%s: every node is on cpu; `deputy plan` says why.\n", name);
    if (c->summary.fallbacks > 0)
        printf("%s: %.0f calls fell back to cpu.\n", name, c->summary.fallbacks);
}

static void print_table(const race *r, const figures *rows)
{
    static const char line[] = "%-*s  %-22s %8s  %-18s %8s %9s %8s %9s\n";
    const contender *plan = &r->contenders[THE_PLAN];
    int width = 0;
    for (size_t i = 0; i < r->count; i++)
        width = (int)fmax(width, (double)strlen(r->contenders[i].entrant->name));
    printf("%s in %s; threads: %s; rounds: %zu\n\n", SAFE(plan->model.call->settings.model_name),
           SAFE(plan->summary.host),
           plan->summary.threads > 0 ? FIGURE(plan->summary.threads, "") : "the host's", r->rounds);
    printf(line, width, "", "median ms", "p99 ms", "speed-up", "calls/s", "first ms", "peak MB",
           "error");
    for (const figures *f = rows; f < rows + r->count; f++) {
        const char *source = f->contender->summary.source;
        char median[64], speedup[64];
        printf(line, width, f->contender->entrant->name, with_interval(median, f->ms, source),
               FIGURE(f->p99_ms, ""), with_interval(speedup, f->speedup, source),
               FIGURE(f->calls_per_second, ""), FIGURE(f->first_answer_ms, ""),
               FIGURE(f->peak_memory_mb, ""), FIGURE(f->error, ""));
    }
    printf("\nIntervals are 95%%. The error is relative to the host's answers, on %s.\n",
           plan->model.made_up ? "one random input"
           : r->samples == 1   ? "one input"
                               : "the first samples");
    for (size_t i = 0; i < r->count; i++)
        print_notes(&r->contenders[i]);
}

deputy_status bench_print(race *r, bool as_json)
{
    figures rows[MAX_CONTENDERS];
    for (size_t i = 0; i < r->count; i++)
        rows[i] = figures_of(r, &r->contenders[i]);
    if (as_json)
        return terminal_print_json(table_json(r, rows));
    print_table(r, rows);
    return DEPUTY_OK;
}
