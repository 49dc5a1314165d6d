/* How a backend's failure is told from a shortage, whatever the backend calls it. */
#include "testing.h"

#include "backend/services.h"
#include "backend/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static void a_full_disk_is_a_shortage_in_any_words(void **state)
{
    (void)state;
    shortage_watch();
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(write(full, "x", 1), -1);
    close(full);
    assert_fails((core_services.fail)(DEPUTY_UNSUPPORTED, "bad model"), DEPUTY_NO_MEMORY,
                 "bad model (No space left on device)");
    /* The backend tidies up, and reports the failure again in its own way. */
    errno = ENOENT;
    assert_int_equal((core_services.fail)(DEPUTY_FAILED, "cannot compile"), DEPUTY_NO_MEMORY);
    assert_int_equal((core_services.fail)(DEPUTY_CRASHED, "its program ended"), DEPUTY_KILLED);
    assert_true(shortage_was_met());
}

static void a_backends_own_failure_stays_its_own(void **state)
{
    (void)state;
    static const int harmless[] = {0, ENOENT, EINVAL, EACCES, EAGAIN};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        errno = ENOMEM; /* An earlier call left it. */
        shortage_watch();
        errno = harmless[i] ? harmless[i] : errno;
        assert_int_equal((core_services.fail)(DEPUTY_UNSUPPORTED, "bad model"), DEPUTY_UNSUPPORTED);
        assert_false(shortage_was_met() || shortage_explains_signal(SIGSEGV));
    }
}

static void an_abort_for_want_of_memory_or_threads_is_a_shortage(void **state)
{
    (void)state;
    errno = ENOMEM;
    assert_true(shortage_explains_signal(SIGABRT));
    errno = EAGAIN;
    assert_true(shortage_explains_signal(SIGABRT));
    errno = 0;
    assert_false(shortage_explains_signal(SIGABRT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_is_a_shortage_in_any_words),
        cmocka_unit_test(a_backends_own_failure_stays_its_own),
        cmocka_unit_test(an_abort_for_want_of_memory_or_threads_is_a_shortage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
