/* What tuning holds of large inputs, and when it gives that back. */
#include "testing.h"

#include "run/sample.h"
#include "tune/trials.h"

#include <stdlib.h>
#include <string.h>

#define HEAVY_BYTES ((20 << 20) + 3)

static deputy_buffer bytes_of(char *data, size_t count)
{
    return (deputy_buffer){data, count, {.rank = 1, .dims = {(int64_t)count}}};
}

static sample *only_sample(sample_set *set)
{
    sample *taken[MAX_SAMPLES];
    assert_int_equal(sample_set_take(set, taken), 1);
    return taken[0];
}

static void heavy_values_are_dropped_and_the_next_real_input_replaces_them(void **state)
{
    (void)state;
    char *image = memset(test_malloc(HEAVY_BYTES), 5, HEAVY_BYTES);
    image[1] = 6;
    deputy_buffer inputs[] = {bytes_of(image, HEAVY_BYTES), bytes_of((char[]){3, 4}, 2)};
    sample_set set;
    sample_set_init(&set);
    sample_set_offer(&set, inputs, 2);

    sample *s = only_sample(&set);
    sample_set_drop_heavy_values(&set); /* Whoever holds the sample may be reading it. */
    assert_true(s->is_real && memcmp(s->buffers[0].data, image, HEAVY_BYTES) == 0);
    sample_release(s);

    sample_set_drop_heavy_values(&set);
    s = only_sample(&set);
    assert_true(!s->is_real && set.real_count == 0);
    assert_true(likeness_is_constant(s->buffers, 1) && *(char *)s->buffers[0].data == 0);
    assert_memory_equal(s->buffers[1].data, inputs[1].data, 2); /* It may decide a shape. */
    sample_release(s);

    sample_set_offer(&set, inputs, 2);
    s = only_sample(&set);
    assert_true(s->is_real && memcmp(s->buffers[0].data, image, HEAVY_BYTES) == 0);
    sample_release(s);
    sample_set_destroy(&set);
    test_free(image);
}

static void a_set_of_large_inputs_has_enough_once_no_more_fit(void **state)
{
    (void)state;
    char *image = test_calloc(HEAVY_BYTES, 1);
    deputy_buffer input = bytes_of(image, HEAVY_BYTES);
    sample_set set;
    sample_set_init(&set);
    for (int i = 0; i < ENOUGH_SAMPLES && !sample_set_has_enough(&set); i++) {
        image[i] = 1;
        sample_set_offer(&set, &input, 1);
    }
    assert_true(sample_set_has_enough(&set) && sample_set_is_full(&set));
    assert_int_equal(set.count, 2);
    sample_set_destroy(&set);
    test_free(image);
}

typedef struct counted_trial {
    trial base;
    bool has_buffers, has_slices;
} counted_trial;

static void free_buffers(trial *loaded)
{
    ((counted_trial *)loaded)->has_buffers = false;
}

static void release(trials *t, trial *loaded)
{
    (void)t;
    ((counted_trial *)loaded)->has_slices = false;
}

static void a_kept_trial_holds_its_slices_and_no_buffers(void **state)
{
    (void)state;
    trials t;
    trials_init(&t, &(trials_table){.free_buffers = free_buffers, .release = release}, NULL);
    counted_trial kept = {.has_buffers = true, .has_slices = true};
    trials_keep(&t, &kept.base);
    assert_true(kept.has_slices && !kept.has_buffers);
    trials_finish(&t);
    assert_false(kept.has_slices);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heavy_values_are_dropped_and_the_next_real_input_replaces_them),
        cmocka_unit_test(a_set_of_large_inputs_has_enough_once_no_more_fit),
        cmocka_unit_test(a_kept_trial_holds_its_slices_and_no_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
