#include "probe/arithmetic.h"

#include "base/text.h"
#include "journal/log.h"
#include "probe/cases.h"

#include <math.h>
#include <string.h>

/* A fault on one op says that the op is of no use, and nothing of the others. */
static deputy_status forgive(deputy_status status, const char *what)
{
    if (status == DEPUTY_NO_MEMORY)
        return status;
    if (status != DEPUTY_OK && status != DEPUTY_UNSUPPORTED)
        log_line(DEPUTY_LOG_WARNING, "%s is left out: %s", what, status_message());
    return DEPUTY_OK;
}

static deputy_status refuse_more_ops(void)
{
    return fail(DEPUTY_FAILED, "a profile has room for only %d ops", MAX_PROFILED_OPS);
}

static deputy_status note_support(arithmetic *a, const testbed *on, const probe_case *c, graph *g)
{
    deputy_verdict verdict;
    deputy_status status =
        subject_accept(on->subject, &(slice_request){g, (int)on->mode, 1}, &verdict);
    TRY(forgive(status, c->name));
    bool accepted = status == DEPUTY_OK && verdict.support == DEPUTY_SUPPORT_YES;
    for (uint32_t n = 0; n < g->view.node_count; n++) {
        op_support *row = a->support, *end = a->support + a->support_count;
        while (row < end && strcmp(row->op, g->nodes[n].op) != 0)
            row++;
        if (!accepted && (row < end || case_is_net(c))) /* A net's refusal names no one op. */
            continue;
        if (row == a->support + MAX_PROFILED_OPS)
            return refuse_more_ops();
        a->support_count += row == end;
        text_format(row->op, sizeof row->op, "%s", g->nodes[n].op);
        row->accepted = accepted;
    }
    return DEPUTY_OK;
}

deputy_status arithmetic_ask_support(arithmetic *a, const testbed *on)
{
    for (probe_case c = {0}; case_next(on->subject->format, &c);) {
        bool is_8_bit = c.model.type == DEPUTY_INT8 || c.model.type == DEPUTY_UINT8;
        if (on->type == DEPUTY_FLOAT32 ? c.model.type != DEPUTY_FLOAT32 : !is_8_bit)
            continue;
        graph *g = NULL;
        interval inputs[MODEL_TEXT_MAX_PORTS];
        TRY(model_text_build(&c.model, &g, inputs));
        deputy_status status = note_support(a, on, &c, g);
        graph_release(g);
        TRY(status);
    }
    return DEPUTY_OK;
}

/* `text` starts with the op's name. */
static deputy_status note_speed(arithmetic *a, const char *text, const char *parameter, double tops)
{
    if (a->speed_count == MAX_PROFILED_OPS)
        return refuse_more_ops();
    op_speed *row = &a->speeds[a->speed_count++];
    *row = (op_speed){.parameter = parameter, .tops = tops};
    text_format(row->op, sizeof row->op, "%.*s", (int)strcspn(text, " "), text);
    return DEPUTY_OK;
}

deputy_status arithmetic_time_ops(arithmetic *a, const testbed *on, const overheads *o)
{
    for (const workload *w = op_workloads; w->texts[0]; w++) {
        const char *text = w->texts[on->subject->format];
        double tops = 0;
        log_line(DEPUTY_LOG_INFO, "timing %s", text);
        TRY(forgive(workload_tops(on, w, o, &tops), text));
        if (tops <= 0)
            continue;
        a->tops = fmax(a->tops, tops);
        if (w == op_workloads && a->speed_count == 0)
            TRY(note_speed(a, "*", NULL, tops));
        TRY(note_speed(a, text, w->parameter, tops));
    }
    return DEPUTY_OK;
}
