/* cmocka, and what every C test wants beside it. */
#ifndef DEPUTY_TESTS_TESTING_H
#define DEPUTY_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's fail() gives way to Deputy's. */
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), stop_test(__FILE__, __LINE__))

#include "base/status.h"

_Noreturn void stop_test(const char *file, int line);

#define assert_ok(call) expect_status(call, DEPUTY_OK, "", __FILE__, __LINE__)
/* The call fails with `status`, and its message holds `text`. */
#define assert_fails(call, status, text) expect_status(call, status, text, __FILE__, __LINE__)

/* A group's set-up returns this. Without the engine, the whole program is skipped. */
int engine_set_up(deputy_status opened);

/* In a build without engines, it skips a test whose call fails for want of one. */
void expect_status(deputy_status got, deputy_status wanted, const char *text, const char *file,
                   int line);

#endif
