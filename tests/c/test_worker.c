/* What a worker survives, and what it leaves behind: nothing. */
#include "rig.h"

#include "backend/scratch.h"
#include "base/text.h"
#include "journal/log.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define BRIEF ((timeout){.ns = 100 * MILLISECOND})

static deputy_status make_call(rig *r, const char *call, timeout limit)
{
    deputy_verdict verdict;
    if (strcmp(call, "accept") == 0)
        return backend_accept(r->backend, &r->slice, limit, &verdict);
    if (strcmp(call, "compile") == 0)
        return backend_compile(r->backend, &r->slice, limit, &r->compiled);
    rig_compile(r);
    return rig_run(r, limit);
}

static void assert_nothing_is_left(int descriptors)
{
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(count_files("/proc/self/fd"), descriptors);
    assert_int_equal(count_files(getenv("TMPDIR")), 0);
}

static void every_fault_in_every_call_is_survived(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        deputy_status status;
        const char *text;
    } faults[] = {
        {"segv", DEPUTY_CRASHED, "died of signal 11"},
        {"abort", DEPUTY_CRASHED, "it last printed: starting | USB transfer timed out"},
        {"kill", DEPUTY_KILLED, "died of signal 9"},
        {"exit", DEPUTY_CRASHED, "exited with status 0"},
        {"hang", DEPUTY_TIMEOUT, "no answer in 100 ms"},
        {"stop", DEPUTY_TIMEOUT, "no answer in 100 ms"},
        {"litter", DEPUTY_TIMEOUT, "no answer in 100 ms"},
        {"error", DEPUTY_FAILED, "error 1002"},
    };
    static const char *const calls[] = {"accept", "compile", "run"};
    int descriptors = count_files("/proc/self/fd");
    for (size_t f = 0; f < COUNT_OF(faults); f++) {
        for (size_t c = 0; c < COUNT_OF(calls); c++) {
            char argument[64];
            rig r;
            rig_open(&r, text_format(argument, sizeof argument, "%s@%s", faults[f].name, calls[c]),
                     true);
            timeout limit = faults[f].status == DEPUTY_TIMEOUT ? BRIEF : AMPLE;
            assert_fails(make_call(&r, calls[c], limit), faults[f].status, faults[f].text);
            deputy_readings readings;
            assert_ok(backend_sense(r.backend, AMPLE, &readings));
            if (r.compiled && faults[f].status != DEPUTY_FAILED)
                assert_fails(rig_run(&r, AMPLE), DEPUTY_RESET, "its worker ended");
            rig_close(&r);
            assert_nothing_is_left(descriptors);
        }
    }
}

static void faults_at_either_end_of_life_are_survived(void **state)
{
    (void)state;
    int descriptors = count_files("/proc/self/fd");
    backend *b = NULL;
    assert_fails(rig_open_backend("segv@open", (backend_settings){.isolated = true}, &b),
                 DEPUTY_CRASHED, "while opening");
    static const char *const arguments[] = {"segv@release", "segv@close", "hang@close"};
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        rig r;
        rig_open(&r, arguments[i], true);
        rig_compile(&r);
        rig_compile(&r);
        assert_ok(rig_run(&r, AMPLE));
        rig_close(&r);
    }
    assert_nothing_is_left(descriptors);
}

static void nothing_is_written_after_a_timeout(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "scribble@run", true);
    for (int seen = 0, round = 0; seen < 10; round++) {
        assert_true(round < 1000);
        rig_compile(&r);
        assert_fails(rig_run(&r, (timeout){.ns = 10 * MILLISECOND}), DEPUTY_TIMEOUT, "");
        seen += r.output[0] == 666;
        r.output[0] = 0;
        clock_sleep(10 * MILLISECOND);
        assert_true(r.output[0] == 0);
    }
    rig_close(&r);
}

static void the_callers_input_cannot_be_spoiled(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "spoil-input@run", true);
    rig_compile(&r);
    shared_memory *memory = NULL;
    assert_ok(shared_memory_create(r.buffers[0].bytes, true, &memory));
    r.input = r.buffers[0].data = memory->data;
    assert_fails(rig_run(&r, AMPLE), DEPUTY_CRASHED, "signal 11");
    assert_true(r.input[0] == r.input[1]);
    shared_memory_free(memory);
    rig_close(&r);
}

typedef struct slow_call {
    rig *rig;
    atomic_bool cancelled;
    deputy_status status;
} slow_call;

static void *ask_slowly(void *argument)
{
    slow_call *call = argument;
    call->status = make_call(call->rig, "accept", (timeout){NEVER, &call->cancelled, NULL});
    return NULL;
}

static void a_slow_call_holds_up_nobody_and_can_be_cancelled(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "hang@accept", true);
    rig_compile(&r);
    slow_call call = {.rig = &r};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, ask_slowly, &call), 0);
    assert_eventually(rig_run(&r, AMPLE) == DEPUTY_BUSY);
    compiled_release(r.compiled);
    r.compiled = NULL;
    backend_restart(r.backend);
    call.cancelled = true;
    pthread_join(thread, NULL);
    assert_int_equal(call.status, DEPUTY_CANCELLED);
    rig_compile(&r);
    assert_ok(rig_run(&r, AMPLE));
    rig_close(&r);
}

static void a_leak_ends_the_worker(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"leak-memory@run", "leak memory"}, {"leak-descriptors@run", "leak descriptors"}, {"", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig r;
        rig_open(&r, cases[i][0], true);
        rig_compile(&r);
        assert_true(backend_memory_bytes(r.backend) > 100000);
        deputy_status status = DEPUTY_OK;
        for (int n = 0; n < 60 && status == DEPUTY_OK; n++) {
            assert_ok(rig_run(&r, AMPLE));
            status = backend_check_growth(r.backend);
        }
        deputy_status expected = cases[i][0][0] ? DEPUTY_RESET : DEPUTY_OK;
        assert_fails(status, expected, cases[i][1]);
        assert_fails(rig_run(&r, AMPLE), expected, "");
        rig_close(&r);
    }
}

static void many_buffers_are_no_leak_and_their_descriptors_go_with_them(void **state)
{
    (void)state;
    shared_memory *inputs[60];
    rig r;
    rig_open(&r, "", true);
    rig_compile(&r);
    assert_ok(rig_run(&r, AMPLE));
    char folder[64];
    text_format(folder, sizeof folder, "/proc/%d/fd", rig_fact(r.backend, "process"));
    int before = count_files(folder);
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        assert_ok(shared_memory_create(r.buffers[0].bytes, true, &inputs[i]));
        r.buffers[0].data = r.input = inputs[i]->data;
        assert_ok(rig_run(&r, AMPLE));
        assert_ok(backend_check_growth(r.backend));
    }
    assert_int_equal(count_files(folder), before + COUNT_OF(inputs));
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        shared_memory_free(inputs[i]);
    r.buffers[0].data = r.input = inputs[0]->data;
    assert_ok(rig_run(&r, AMPLE));
    assert_int_equal(count_files(folder), before + 1);
    rig_close(&r);
    shared_memory_free(inputs[0]);
}

static int count_buffers_mapped(int process)
{
    char line[512];
    FILE *file = fopen(text_format(line, sizeof line, "/proc/%d/maps", process), "re");
    int count = 0;
    while (file && fgets(line, sizeof line, file))
        count += strstr(line, "memfd:deputy") != NULL;
    assert_true(file && fclose(file) == 0);
    return count;
}

static void freed_buffers_and_slices_are_unmapped(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "", true);
    int mapped = 0;
    for (int i = 0; i < 50; i++) {
        shared_memory *memory = NULL;
        assert_ok(shared_memory_create(r.buffers[0].bytes, false, &memory));
        r.input = r.buffers[0].data = memory->data;
        rig_compile(&r);
        assert_ok(rig_run(&r, AMPLE));
        shared_memory_free(memory);
        int now = count_buffers_mapped(rig_fact(r.backend, "process"));
        assert_int_equal(now, i ? mapped : now);
        mapped = now;
    }
    rig_close(&r);
}

static void a_new_driver_is_not_taken_for_the_old(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "", true);
    backend_restart(r.backend);
    setenv("FAULTY_VERSION", "2", 1);
    assert_fails(make_call(&r, "compile", AMPLE), DEPUTY_UNAVAILABLE, "is now faulty (2)");
    unsetenv("FAULTY_VERSION");
    assert_ok(make_call(&r, "run", AMPLE));
    rig_close(&r);
}

static void count_line(void *counts, deputy_log_level level, const char *line)
{
    ((int *)counts)[level] += strstr(line, "from the") != NULL;
}

static void chatter_goes_only_to_the_debug_log(void **state)
{
    (void)state;
    char path[SCRATCH_PATH_SIZE];
    int output = creat(text_format(path, sizeof path, "%s/output", getenv("TMPDIR")), 0600);
    int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    fflush(NULL);
    int counts[DEPUTY_LOG_DEBUG + 1] = {0};
    log_set_sink(count_line, counts);
    log_set_level(DEPUTY_LOG_DEBUG);
    dup2(output, STDOUT_FILENO), dup2(output, STDERR_FILENO);
    rig r;
    rig_open(&r, "chatter@run", true);
    dup2(saved[0], STDOUT_FILENO), dup2(saved[1], STDERR_FILENO);
    assert_ok(make_call(&r, "run", AMPLE));
    rig_close(&r);
    log_set_sink(NULL, NULL);
    log_set_level(DEPUTY_LOG_WARNING);
    assert_true(counts[DEPUTY_LOG_WARNING] == 1 && counts[DEPUTY_LOG_DEBUG] > 0);
    assert_int_equal(lseek(output, 0, SEEK_END), 0);
    close(output), close(saved[0]), close(saved[1]), unlink(path);
}

/* ---- Odd applications, each in a process of its own ------------------------------------------ */

static pid_t start_application(void (*application)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        application();
        _exit(0);
    }
    return child;
}

static void run_application(void (*application)(void))
{
    int status = -1;
    waitpid(start_application(application), &status, 0);
    assert_int_equal(status, 0);
}

static void with_odd_settings(void)
{
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    unsetenv("ORT_DISABLE_TELEMETRY");
    dup2(STDERR_FILENO, 200);
    close(STDIN_FILENO), close(STDOUT_FILENO);
    backend *b = NULL;
    assert_ok(rig_open_backend("", (backend_settings){.isolated = true, .yielding = true}, &b));
    assert_true(!rig_fact(b, "blocks") && !rig_fact(b, "ignores") && rig_fact(b, "quiet"));
    assert_true(rig_fact(b, "highest") < 20 && rig_fact(b, "nice") >= 10);
    rig r;
    rig_open(&r, "exit@run", true);
    assert_true(fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
    assert_fails(make_call(&r, "run", AMPLE), DEPUTY_CRASHED, "exited with status 0");
    rig_close(&r);
    backend_close(b);
}

static void a_worker_inherits_nothing(void **state)
{
    (void)state;
    run_application(with_odd_settings);
}

static void with_ever_more_descriptors(void)
{
    rig r;
    rig_open(&r, "", false);
    int descriptors = count_files("/proc/self/fd");
    deputy_status status = DEPUTY_FAILED;
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    for (rlim_t limit = 0; status != DEPUTY_OK; limit++) {
        assert_true(limit < 64);
        backend_close(r.backend);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, before.rlim_max});
        status = rig_open_backend("", (backend_settings){.isolated = true}, &r.backend);
        setrlimit(RLIMIT_NOFILE, &before);
        if (limit == 0)
            assert_fails(status, DEPUTY_NO_MEMORY, "cannot start a worker");
        if (status != DEPUTY_OK)
            assert_nothing_is_left(descriptors);
    }
    assert_ok(make_call(&r, "run", AMPLE));
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}); /* Which must raise no SIGXFSZ. */
    assert_fails(make_call(&r, "accept", AMPLE), DEPUTY_NO_MEMORY, "too large");
    backend *b = NULL;
    assert_fails(rig_open_backend("", (backend_settings){.isolated = true}, &b), DEPUTY_NO_MEMORY,
                 "ulimit -f");
    rig_close(&r);
}

static void limits_give_clean_errors(void **state)
{
    (void)state;
    run_application(with_ever_more_descriptors);
}

static int news[2];

/* Its worker hangs with a file and a child, and it has forked a child that lives on. */
static void with_a_mess(void)
{
    rig r;
    rig_open(&r, "litter@compile", true);
    pid_t child = fork();
    if (child == 0)
        _exit((int)sleep(60));
    int processes[] = {rig_fact(r.backend, "process"), rig_fact(r.backend, "parent"), child};
    assert_int_equal(write(news[1], processes, sizeof processes), sizeof processes);
    assert_fails(make_call(&r, "compile", AMPLE), DEPUTY_KILLED, "signal 9");
    rig_close(&r);
}

static bool is_littered(void)
{
    char wanted[SCRATCH_PATH_SIZE];
    glob_t found = {0};
    text_format(wanted, sizeof wanted, "%s/*/litter", getenv("TMPDIR"));
    bool littered = glob(wanted, 0, NULL, &found) == 0;
    globfree(&found);
    return littered;
}

static bool group_is_running(int group)
{
    glob_t all = {0};
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &all);
    bool running = false;
    for (size_t i = 0; i < all.gl_pathc; i++) {
        int process = (int)strtol(all.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        running = running || (getpgid(process) == group && process_is_running(process));
    }
    globfree(&all);
    return running;
}

static void killing_any_process_leaves_no_orphan(void **state)
{
    (void)state;
    enum { WORKER, KEEPER, FORKED, APPLICATION };
    static const int victims[] = {APPLICATION, WORKER, KEEPER};
    assert_int_equal(pipe(news), 0);
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        int processes[4] = {[APPLICATION] = start_application(with_a_mess)};
        assert_int_equal(read(news[0], processes, 3 * sizeof(int)), 3 * sizeof(int));
        assert_eventually(is_littered());
        kill(processes[victims[i]], SIGKILL);
        int status = -1;
        waitpid(processes[APPLICATION], &status, 0);
        assert_int_equal(status, victims[i] == APPLICATION ? SIGKILL : 0);
        assert_eventually(!group_is_running(processes[WORKER]));
        assert_eventually(!process_is_running(processes[KEEPER]));
        assert_int_equal(count_files(getenv("TMPDIR")), 0);
        kill(processes[FORKED], SIGKILL);
    }
    close(news[0]), close(news[1]);
}

static rig inherited;

static void as_a_forked_child(void)
{
    assert_int_equal(count_buffers_mapped(getpid()), 0);
    assert_fails(rig_run(&inherited, AMPLE), DEPUTY_RESET, "");
    inherited.output[0] = 666;
    rig_compile(&inherited); /* In a worker of its own. */
    rig_close(&inherited);
    rig r;
    rig_open(&r, "", true);
    assert_ok(make_call(&r, "run", AMPLE));
    rig_close(&r);
}

static void a_forked_child_leaves_its_parent_alone(void **state)
{
    (void)state;
    rig_open(&inherited, "", true);
    assert_ok(make_call(&inherited, "run", AMPLE));
    float answer = inherited.output[0];
    run_application(as_a_forked_child);
    assert_true(inherited.output[0] == answer);
    assert_ok(rig_run(&inherited, AMPLE));
    rig_close(&inherited);
}

static void with_a_scratch_folder(void)
{
    char old[SCRATCH_PATH_SIZE];
    scratch_choose(old);
    assert_int_equal(mkdir(old, 0700), 0);
    utimensat(AT_FDCWD, old, (struct timespec[]){{1, 0}, {1, 0}}, 0);
    const char *own = NULL;
    assert_ok(scratch_folder(&own));
    assert_true(count_files(own) == 0 && count_files(old) == -1);
    exit(0);
}

static void scratch_folders_do_not_pile_up(void **state)
{
    (void)state;
    run_application(with_a_scratch_folder);
    assert_int_equal(count_files(getenv("TMPDIR")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fault_in_every_call_is_survived),
        cmocka_unit_test(faults_at_either_end_of_life_are_survived),
        cmocka_unit_test(nothing_is_written_after_a_timeout),
        cmocka_unit_test(the_callers_input_cannot_be_spoiled),
        cmocka_unit_test(a_slow_call_holds_up_nobody_and_can_be_cancelled),
        cmocka_unit_test(a_leak_ends_the_worker),
        cmocka_unit_test(freed_buffers_and_slices_are_unmapped),
        cmocka_unit_test(many_buffers_are_no_leak_and_their_descriptors_go_with_them),
        cmocka_unit_test(a_new_driver_is_not_taken_for_the_old),
        cmocka_unit_test(chatter_goes_only_to_the_debug_log),
        cmocka_unit_test(a_worker_inherits_nothing),
        cmocka_unit_test(limits_give_clean_errors),
        cmocka_unit_test(killing_any_process_leaves_no_orphan),
        cmocka_unit_test(a_forked_child_leaves_its_parent_alone),
        cmocka_unit_test(scratch_folders_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
