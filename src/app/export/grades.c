#include "app/export/grades.h"

#include "app/export/answers.h"
#include "files/marking.h"

enum { OLD, NEW, SIDES };

typedef struct grading {
    const graph *graph;
    version *models[SIDES];
    marking marking;
    marks marks[SIDES];
    deputy_tensor *outputs;
    deputy_status status;
} grading;

static deputy_status mark_side(grading *g, int side, const char *name, const sample *inputs)
{
    sample *got = NULL;
    TRY(answers_find(g->models[side], NULL, version_ports(g->models[side]), inputs, &got));
    for (uint32_t i = 0; i < got->count; i++) {
        g->outputs[i] = g->graph->tensors[g->graph->outputs[i]];
        g->outputs[i].shape = got->buffers[i].shape;
        g->outputs[i].data = got->buffers[i].data;
        g->outputs[i].bytes = got->buffers[i].bytes;
    }
    deputy_status status = marking_add(&g->marking, name, g->outputs, got->count, &g->marks[side]);
    sample_release(got);
    return status;
}

static bool mark_sample(void *user, const char *name, const deputy_buffer *inputs)
{
    grading *g = user;
    sample *s = sample_create(inputs, g->graph->view.input_count);
    g->status = s ? DEPUTY_OK : fail_memory();
    for (int side = 0; side < SIDES && g->status == DEPUTY_OK; side++)
        g->status = mark_side(g, side, name, s);
    sample_release(s);
    return g->status == DEPUTY_OK;
}

static deputy_status grade(const original *of, grading *g, grades *out)
{
    const options *o = of->env.options;
    if (!o->samples || !o->truth)
        return fail(DEPUTY_INVALID, "max_accuracy_drop needs the options samples and truth");
    TRY(marking_open(&g->marking, o->truth, o->truth_offset));
    g->outputs = POOL_NEW(&g->marking.pool, deputy_tensor, g->graph->view.output_count);
    TRY(g->outputs ? original_read_samples(of, mark_sample, g) : fail_memory());
    TRY(g->status);
    TRY(marking_finish(&g->marking, &g->marks[OLD]));
    *out = (grades){marking_measure(&g->marking), (uint32_t)g->marks[OLD].marked,
                    marking_score(&g->marking, &g->marks[OLD]),
                    marking_score(&g->marking, &g->marks[NEW])};
    return DEPUTY_OK;
}

deputy_status grades_find(const original *of, version *written, grades *out)
{
    grading g = {of->graph, {of->model, written}, .status = DEPUTY_OK};
    deputy_status status = grade(of, &g, out);
    marking_close(&g.marking);
    return status;
}
