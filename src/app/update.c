#include "app/update.h"

#include "base/text.h"
#include "graph/tensor.h"

#include <math.h>
#include <stdlib.h>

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
        free(outputs[i].data);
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
        TRY(try_once(fresh, inputs)); /* This time the plan answers. */
        TRY(session_check_limits(s));
    }
    return version_forget(fresh);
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

deputy_status update_versions(versions *all, const char *path, const deputy_options *changes,
                              const deputy_buffer *inputs, int64_t deadline)
{
    version *old = versions_retain_serving(all);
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
        versions_swap(all, fresh, old, before);
    } else {
        journal_event(version_journal(old), DEPUTY_LOG_WARNING, "rollback", NULL,
                      "an update was refused, and the old version stays: %s", why);
    }
    given_destroy(before);
    versions_release(all, fresh);
    versions_release(all, old);
    return status == DEPUTY_OK ? status : fail(status, "%s", why);
}
