/* The processor's description, which keys the cache. */
#include "testing.h"

#include "os/file.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CORE(part, features) "processor\t: 0\nFeatures\t: " features "\nCPU part\t: " part "\n\n"
#define LITTLE CORE("0xd05", "fp asimd")

typedef struct description {
    char text[160];
} description;

static description describe(const char *cpuinfo)
{
    description d;
    char path[] = "/tmp/deputy-cpuinfo-XXXXXX";
    close(mkstemp(path));
    assert_ok(file_replace(path, cpuinfo, strlen(cpuinfo), 0600));
    system_describe_processor(path, d.text, sizeof d.text);
    unlink(path);
    return d;
}

static void test_chips_with_the_same_little_core_differ_by_their_big_ones(void **state)
{
    (void)state;
    description alone = describe(LITTLE), many = describe(LITTLE LITTLE LITTLE);
    description a76 = describe(LITTLE LITTLE CORE("0xd0b", "fp asimd"));
    description wider = describe(LITTLE LITTLE CORE("0xd0b", "fp asimd i8mm"));
    assert_string_equal(alone.text, many.text);
    assert_non_null(strstr(a76.text, "0xd05 + 0xd0b ("));
    assert_string_not_equal(a76.text, wider.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_chips_with_the_same_little_core_differ_by_their_big_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
