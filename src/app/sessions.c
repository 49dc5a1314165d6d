/* The parts of deputy.h about sessions and their reports. */
#include "app/arguments.h"

#include "os/sensors.h"
#include "os/thermal.h"
#include "report/report.h"
#include "session/session.h"

static session *inner(deputy_session *handle)
{
    return (session *)handle;
}

deputy_status deputy_session_find(int number, deputy_session **out)
{
    REQUIRE_OUT(out);
    *out = (deputy_session *)session_find(number);
    return *out ? DEPUTY_OK : fail(DEPUTY_NOT_FOUND, "there is no session %d", number);
}

size_t deputy_session_list(int *out_numbers, size_t room)
{
    return session_list(out_numbers, out_numbers ? room : 0);
}

/* For the Python package. A process may end without releasing its sessions. */
DEPUTY_EXPORT void deputy_session_flush(deputy_session *handle, bool only_exit_line);

void deputy_session_flush(deputy_session *handle, bool only_exit_line)
{
    (only_exit_line ? session_write_exit_line : session_write_files)(inner(handle));
}

void deputy_session_release(deputy_session *handle)
{
    session_release(inner(handle));
}

/* Takes the report. */
static deputy_status render(json_t *report, deputy_form form, char **out)
{
    static deputy_status (*const renderers[])(const json_t *, char **) = {
        [DEPUTY_AS_JSON] = report_json,
        [DEPUTY_AS_TEXT] = report_text,
        [DEPUTY_AS_HTML] = report_html,
        [DEPUTY_AS_INSPECTION] = report_inspection,
    };
    deputy_status status = (size_t)form < COUNT_OF(renderers)
                               ? renderers[form](report, out)
                               : fail(DEPUTY_INVALID, "a report has no form %d", (int)form);
    json_decref(report);
    return status;
}

deputy_status deputy_session_report(deputy_session *handle, deputy_form form, char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(handle);
    json_t *report;
    TRY(session_report(inner(handle), &report));
    return render(report, form, out);
}

deputy_status deputy_session_options(deputy_session *handle, deputy_options **out)
{
    REQUIRE_OUT(out);
    REQUIRE(handle);
    const options *o = session_hold_options(inner(handle));
    deputy_status status = options_in_force(o, out);
    options_release(o);
    return status;
}

deputy_status deputy_session_inspect(deputy_session *handle)
{
    REQUIRE(handle);
    return session_inspect(inner(handle));
}

deputy_status deputy_session_metrics(deputy_session *handle, char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(handle);
    session *s = inner(handle);
    const char *name = session_options(s)->model_name;
    return report_metrics(session_journal(s), name ? name : "", session_number(s), out);
}

void deputy_session_progress(deputy_session *handle, char *out, size_t size)
{
    if (!out || !size)
        return;
    out[0] = '\0';
    if (handle)
        session_progress(inner(handle), out, size);
}

deputy_status deputy_session_wait(deputy_session *handle, int timeout_ms)
{
    REQUIRE(handle);
    return session_wait(inner(handle), deadline_after(timeout_ms));
}

deputy_status deputy_session_check_limits(deputy_session *handle)
{
    REQUIRE(handle);
    return session_check_limits(inner(handle));
}

deputy_status deputy_session_save_bundle(deputy_session *handle, const char *path)
{
    REQUIRE(handle);
    REQUIRE(path);
    return session_save_bundle(inner(handle), path);
}

deputy_status deputy_session_reconfigure(deputy_session *handle, const deputy_options *changes)
{
    REQUIRE(handle);
    return session_reconfigure(inner(handle), changes);
}

deputy_status deputy_push_temperature(const char *zone_name, double celsius)
{
    REQUIRE(zone_name);
    TRY(sensors_push_temperature(zone_name, celsius));
    session_notice_readings();
    return DEPUTY_OK;
}

deputy_status deputy_push_battery(double percent, bool charging)
{
    TRY(sensors_push_battery((battery){percent, charging}));
    session_notice_readings();
    return DEPUTY_OK;
}

deputy_status deputy_push_thermal_headroom(double headroom)
{
    TRY(thermal_push_headroom(headroom));
    session_notice_readings();
    return DEPUTY_OK;
}

static deputy_status parse(const char *json, const char *what, json_t **out)
{
    json_error_t error;
    *out = json_loads(json, JSON_ALLOW_NUL, &error);
    return *out ? DEPUTY_OK
                : fail(DEPUTY_INVALID, "%s is not JSON: line %d: %s", what, error.line, error.text);
}

deputy_status deputy_report_render(const char *json, deputy_form form, char **out)
{
    REQUIRE_OUT(out);
    REQUIRE(json);
    json_t *report;
    TRY(parse(json, "the report", &report));
    return render(report, form, out);
}

deputy_status deputy_report_compare(const char *old_json, const char *new_json, double threshold,
                                    char **out, bool *out_regressed)
{
    REQUIRE_OUT(out);
    REQUIRE(old_json);
    REQUIRE(new_json);
    REQUIRE(out_regressed);
    json_t *before;
    json_t *after;
    TRY(parse(old_json, "the old report", &before));
    deputy_status status = parse(new_json, "the new report", &after);
    if (status == DEPUTY_OK)
        status = report_diff(before, after, threshold, out, out_regressed);
    json_decref(before);
    json_decref(after);
    return status;
}
