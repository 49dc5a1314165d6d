/* Replacing a model while it serves. */
#include "app/model.h"

#include "base/clock.h"
#include "base/text.h"
#include "graph/tensor.h"
#include "options/option_table.h"

#include <math.h>
#include <string.h>

#define TRIAL_CALLS 16

int deputy_model_version(deputy_model *model)
{
    if (!model || model_is_inherited(model))
        return 0;
    pthread_mutex_lock(&model->lock);
    int number = model->serving_number;
    pthread_mutex_unlock(&model->lock);
    return number;
}

static journal *journal_of(version *v)
{
    return version_session(v) ? session_journal(version_session(v)) : NULL;
}

static deputy_status find_changes(const deputy_options *before, const deputy_options *after,
                                  deputy_options *changes, bool *out_any)
{
    for (size_t i = 0; i < option_row_count; i++) {
        const char *key = option_rows[i].key;
        const char *was = given_get(before, key);
        const char *is = given_get(after, key);
        if (is && (!was || strcmp(was, is) != 0)) {
            TRY(given_set(changes, key, is, false));
            *out_any = true;
        }
    }
    return DEPUTY_OK;
}

/* Gives `to` the reconfigurations that `from` has had since its options were `before`, so that a
 * swap cannot undo one. */
static void carry_changes(version *from, const deputy_options *before, version *to)
{
    deputy_options *after = NULL;
    deputy_options *changes = NULL;
    bool any = false;
    if (version_copy_options(from, &after) != DEPUTY_OK || given_create(&changes) != DEPUTY_OK ||
        find_changes(before, after, changes, &any) != DEPUTY_OK ||
        (any && session_reconfigure(version_session(to), changes) != DEPUTY_OK))
        journal_event(journal_of(to), DEPUTY_LOG_WARNING, "update", NULL,
                      "the latest reconfiguration was not carried over: %s", status_message());
    given_destroy(changes);
    given_destroy(after);
}

void update_note_success(deputy_model *m, version *v)
{
    version *retired = NULL;
    pthread_mutex_lock(&m->lock);
    if (m->serving == v && m->previous && --m->trial_calls == 0) {
        retired = m->previous;
        m->previous = NULL;
    }
    pthread_mutex_unlock(&m->lock);
    model_release(m, retired);
}

void update_roll_back(deputy_model *m, version *failed, version *previous, const char *why)
{
    pthread_mutex_lock(&m->lock);
    bool rolled = m->serving == failed && m->previous == previous;
    int number = m->serving_number;
    if (rolled) {
        m->serving = previous;
        m->serving_number = m->previous_number;
        m->previous = NULL;
    }
    pthread_mutex_unlock(&m->lock);
    if (!rolled)
        return;
    journal_event(journal_of(previous), DEPUTY_LOG_WARNING, "rollback", NULL,
                  "version %d failed a call, so the one before it serves again: %s", number, why);
    carry_changes(failed, version_first_options(failed), previous);
    model_release(m, failed);
}

static bool has_nan(const deputy_port *port, const deputy_buffer *output)
{
    if (!type_is_float(port->type))
        return false;
    deputy_tensor tensor = {.type = port->type, .shape = output->shape, .bytes = output->bytes};
    for (size_t i = 0, count = tensor_value_count(&tensor); i < count; i++) {
        double value;
        tensor_read(&tensor, output->data, i, 1, &value);
        if (isnan(value))
            return true;
    }
    return false;
}

static deputy_status try_once(version *v, const deputy_buffer *inputs)
{
    const model_ports *ports = version_ports(v);
    pool p = {0};
    deputy_buffer *outputs = POOL_NEW(&p, deputy_buffer, ports->output_count);
    answer a;
    deputy_status status = outputs ? answer_open(&a, ports, inputs, outputs) : fail_memory();
    if (status == DEPUTY_OK)
        status = answer_close(&a, version_run_locally(v, &a.call));
    for (size_t i = 0; outputs && i < ports->output_count; i++) {
        if (status == DEPUTY_OK && has_nan(&ports->outputs[i], &outputs[i]))
            status = fail(DEPUTY_FAILED, "output \"%s\" holds NaN", ports->outputs[i].name);
        deputy_free(outputs[i].data);
    }
    pool_free(&p);
    return status;
}

static deputy_status prove(version *fresh, version *old, const deputy_buffer *inputs,
                           int64_t deadline)
{
    if (version_format(fresh) != version_format(old))
        return fail(DEPUTY_INVALID, "it is in another format");
    TRY(ports_compare(version_ports(old), version_ports(fresh)));
    if (version_width(fresh) < version_width(old))
        return fail(DEPUTY_INVALID, "it would run fewer calls at once, as a stateful model does");
    TRY(try_once(fresh, inputs));
    session *s = version_session(fresh);
    if (s) {
        TRY(session_wait(s, deadline));
        TRY(try_once(fresh, inputs)); /* Now on its plan. */
        TRY(session_check_limits(s));
    }
    return version_forget(fresh);
}

static void swap(deputy_model *m, version *fresh)
{
    pthread_mutex_lock(&m->lock);
    version *retired = m->previous;
    m->previous = m->serving;
    m->previous_number = m->serving_number;
    m->serving = version_retain(fresh);
    int number = m->serving_number = ++m->last_number;
    m->trial_calls = TRIAL_CALLS;
    pthread_mutex_unlock(&m->lock);
    model_release(m, retired);
    journal_event(journal_of(fresh), DEPUTY_LOG_INFO, "update", NULL, "version %d is serving",
                  number);
}

static deputy_status open_next(version *old, const char *path, const deputy_options *before,
                               const deputy_options *changes, version **out)
{
    version_origin origin = {.path = path, .host_alone = !version_session(old)};
    deputy_options *given;
    TRY(given_copy(before, &given));
    deputy_status status = given_merge(given, changes);
    if (status == DEPUTY_OK)
        status = version_open(&origin, given, out);
    given_destroy(given);
    return status;
}

static deputy_status update(deputy_model *m, const char *path, const deputy_options *changes,
                            const deputy_buffer *inputs, int64_t deadline)
{
    version *old = model_retain_serving(m);
    version *fresh = NULL;
    deputy_options *before = NULL;
    deputy_status status = version_copy_options(old, &before);
    if (status == DEPUTY_OK)
        status = open_next(old, path, before, changes, &fresh);
    if (status == DEPUTY_OK)
        status = status_context(prove(fresh, old, inputs, deadline), "%s", path);
    char why[MESSAGE_SIZE];
    text_format(why, sizeof why, "%s", status_message());
    if (status == DEPUTY_OK) {
        swap(m, fresh);
        carry_changes(old, before, fresh);
    } else {
        journal_event(journal_of(old), DEPUTY_LOG_WARNING, "rollback", NULL,
                      "an update was refused, and the old version stays: %s", why);
    }
    given_destroy(before);
    model_release(m, fresh);
    model_release(m, old);
    return status == DEPUTY_OK ? status : fail(status, "%s", why);
}

deputy_status deputy_model_update(deputy_model *model, const char *path,
                                  const deputy_options *changes, const deputy_buffer *inputs,
                                  size_t input_count, int timeout_ms)
{
    REQUIRE_MODEL(model);
    REQUIRE(path);
    deputy_buffer *checked = NULL;
    pthread_mutex_lock(&model->lock);
    deputy_status status = model->updating
                               ? fail(DEPUTY_BUSY, "another update is under way")
                               : ports_check_inputs(&model->ports, inputs, input_count, &checked);
    model->updating |= status == DEPUTY_OK;
    pthread_mutex_unlock(&model->lock);
    TRY(status);
    status = update(model, path, changes, checked, deadline_after(timeout_ms));
    deputy_free(checked);
    pthread_mutex_lock(&model->lock);
    model->updating = false;
    pthread_mutex_unlock(&model->lock);
    return status;
}
