/* The power meter, on a folder that stands for sysfs. */
#include "testing.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/file.h"
#include "os/sensors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const folders[] = {"", "/class", "/class/powercap", "/class/powercap/rapl:0"};
static const char *const files[] = {"name", "max_energy_range_uj", "energy_uj"};
static char root[] = "/tmp/deputy-sysfs-XXXXXX";

static char *path_of(const char *folder, const char *file)
{
    static char path[PATH_MAX];
    return text_format(path, sizeof path, "%s%s/%s", root, folder, file);
}

static void put(const char *file, const char *text)
{
    assert_ok(file_replace(path_of(folders[3], file), text, strlen(text), 0600));
}

static void test_an_energy_counter_that_wraps_gives_its_joules_over_the_time(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(root));
    for (size_t i = 1; i < COUNT_OF(folders); i++)
        assert_int_equal(mkdir(path_of(folders[i], ""), 0700), 0);
    put("name", "package-0\n");
    put("max_energy_range_uj", "1000000\n");
    put("energy_uj", "900000\n");
    power_meter m;
    assert_true(power_meter_find(&(sensors){.root = root}, "package*", &m));

    int64_t before_start = clock_now();
    power_meter_start(&m);
    int64_t after_start = clock_now();
    put("energy_uj", "100000\n");
    power_meter_read(&m);
    put("energy_uj", "400000\n");
    int64_t before_read = clock_now();
    double milliwatts = power_meter_read(&m);
    int64_t after_read = clock_now();
    /* The counter rose by 500 mJ, in a time that these readings of the clock enclose. */
    assert_true(milliwatts >= 500.0 * SECOND / (double)(after_read - before_start));
    assert_true(milliwatts <= 500.0 * SECOND / (double)(before_read - after_start));

    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(path_of(folders[3], files[i]));
    for (size_t i = COUNT_OF(folders); i-- > 0;)
        rmdir(path_of(folders[i], ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_energy_counter_that_wraps_gives_its_joules_over_the_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
