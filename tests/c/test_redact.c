/* What the file of `deputy doctor` keeps of a driver's message. */
#include "testing.h"

#include "base/random.h"
#include "report/redact.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int set_up(void **state)
{
    deputy_options *given = NULL;
    options *o = NULL;
    clearenv();
    setenv("USER", "pi", 1);
    setenv("CLOUD_TOKEN", "s3cr3t-t0ken-of-some-length", 1);
    setenv("HOME", "/home/Jo Bloggs", 1);
    assert_ok(given_create(&given));
    assert_ok(
        given_set(given, "backends", "falcon=delegate:/opt/Our Product/v.so,qnn:SM8650", true));
    assert_ok(given_set(given, "falcon.licence", "ABCD-1", true));
    assert_ok(given_set(given, "falcon.precision", "int8", true));
    assert_ok(options_resolve(given, NULL, &o));
    assert_ok(redactor_create(o, (redactor **)state));
    options_release(o);
    given_destroy(given);
    return 0;
}

static int tear_down(void **state)
{
    redactor_destroy(*state);
    return 0;
}

static void expect_under(void **state, const char *key, const char *text, const char *wanted)
{
    json_t *object = json_pack("{s:s}", key, text);
    assert_ok(redact_json(*state, object));
    assert_string_equal(json_string_value(json_object_get(object, key)), wanted);
    json_decref(object);
}

static void what_is_the_users_goes(void **state)
{
    static const char *const rows[][2] = {
        {"denied for pi, spins in the API", "denied for <user>, spins in the API"},
        {"Bearer=s3cr3t-t0ken-of-some-length.", "Bearer=<variable>."},
        {"cut short: xs3cr3t-t0ken-of", "cut short: x<variable>"},
        {"falcon/float: key ABCD-1 has expired", "<backend 1>/float: key <option> has expired"},
        {"cannot load /opt/Our Product/v.so: no", "cannot load <path>: no"},
        {"HOME is /home/Jo Bloggs now", "HOME is <path> now"},
        {"(/srv/Big Client/My Models/face.onnx) is bad", "(<path>) is bad"},
        {"no models/face.onnx or ../x or ~/y", "no <path>"},
        {"cannot load /srv/acme/libvx.so.1: no", "cannot load <path>/libvx.so.1: no"},
        {"/srv/libfalcon.so, /srv/lib-falcon.so", "<path>/libfalcon.so, <path>/lib-<backend 1>.so"},
        {"at /build/jo/graph.cc:12", "at <path>/graph.cc:12"},
        {"/dev/shm/face, /dev/../srv/face", "<path>, <path>"},
        {"GET https://jo:pw@a.example/v2?k=1 failed", "GET <url> failed"},
        {"jo@a.example 192.0.2.7 02:00:5e:10:00:01", "<address> <address> <address>"},
        {"123e4567-e89b-12d3-a456-426614174000 10000000a3f2c4d1", "<id> <id>"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_under(state, "text", rows[i][0], rows[i][1]);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    expect_under(state, "text", host, "<host>");
}

static void what_a_maintainer_needs_stays(void **state)
{
    static const char *const texts[] = {
        "cannot open /dev/accel/accel0: Permission denied",
        "qnn/float on SM8650: I/O error 1002 at 12:30:45, 3 / 4 done",
        "cannot load libedgetpu.so.1",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_under(state, "text", texts[i], texts[i]);
    expect_under(state, "version", "6.4.11.3 releases/2026/5", "6.4.11.3 releases/2026/5");
    expect_under(state, "version", "1.2 in /srv/face", "1.2 in <path>");
    expect_under(state, "case", "tflite/conv/3x3/int8", "tflite/conv/3x3/int8");
}

static void keys_that_are_not_deputys_are_redacted_too(void **state)
{
    json_t *got = json_pack("{s:{s:i}, s:{s:s}}", "targets", "falcon/float", 1, "extension",
                            "source", "/srv/face");
    json_t *wanted = json_pack("{s:{s:i}, s:{s:s}}", "targets", "<backend 1>/float", 1, "extension",
                               "source", "<path>");
    assert_ok(redact_json(*state, got));
    assert_true(json_equal(got, wanted));
    json_decref(got);
    json_decref(wanted);
}

static void a_secret_goes_whatever_surrounds_it(void **state)
{
    static const char *const pieces[] = {" ",   "/",    "/dev/", "lib",
                                         ".so", ":",    "@",     "a://",
                                         "é",   "1.2.", "(",     "s3cr3t-t0ken-of-some"};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char text[256] = "", *end = text;
        for (int i = 0; i < 10; i++)
            end = stpcpy(end, pieces[(size_t)(random_unit(&seed) * 1e6) % COUNT_OF(pieces)]);
        json_t *string = json_string(text);
        assert_ok(redact_json(*state, string));
        if (strstr(json_string_value(string), "t0ken"))
            fail_msg("\"%s\" became \"%s\"", text, json_string_value(string));
        json_decref(string);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_the_users_goes),
        cmocka_unit_test(what_a_maintainer_needs_stays),
        cmocka_unit_test(keys_that_are_not_deputys_are_redacted_too),
        cmocka_unit_test(a_secret_goes_whatever_surrounds_it),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
