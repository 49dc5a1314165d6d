/* Deputy's own threads, as the application's signals meet them. */
#include "testing.h"

#include "os/system.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void *outlive_a_child(void *unused)
{
    pid_t child = fork();
    if (child == 0) {
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    return unused;
}

static void a_workers_end_interrupts_no_call_of_the_application(void **state)
{
    (void)state;
    pthread_t thread;
    sigset_t none;
    sigemptyset(&none);
    assert_ok(system_start_thread(&thread, "parent", outlive_a_child, NULL));
    /* Like a write to a full pipe, this is not restarted. */
    assert_int_equal(sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 200000000}), -1);
    assert_int_equal(errno, EAGAIN);
    pthread_join(thread, NULL);
}

static void *read_mask(void *out)
{
    pthread_sigmask(SIG_BLOCK, NULL, out);
    return NULL;
}

static bool is_blocked_on_a_new_thread(int number)
{
    pthread_t thread;
    sigset_t mask;
    assert_ok(system_start_thread(&thread, "reader", read_mask, &mask));
    pthread_join(thread, NULL);
    return sigismember(&mask, number);
}

static void handle(int number)
{
    (void)number;
}

static void a_signal_that_the_application_handles_or_awaits_stays_its_own(void **state)
{
    (void)state;
    assert_true(is_blocked_on_a_new_thread(SIGTERM));
    signal(SIGCHLD, handle);
    assert_true(is_blocked_on_a_new_thread(SIGCHLD));
    signal(SIGCHLD, SIG_DFL);

    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &awaited, &before);
    assert_true(is_blocked_on_a_new_thread(SIGCHLD));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workers_end_interrupts_no_call_of_the_application),
        cmocka_unit_test(a_signal_that_the_application_handles_or_awaits_stays_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
