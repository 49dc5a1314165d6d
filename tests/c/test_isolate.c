/* Delta debugging, against seeded random sets of items that fail together. */
#include "testing.h"

#include "base/random.h"
#include "check/isolate.h"

#include <math.h>

#define MOST_SETS 3

/* A trial fails if it holds every item of one of the sets. */
typedef struct faults {
    uint64_t sets[MOST_SETS];
    uint32_t set_count, item_count;
    uint32_t tests, most_tests;
} faults;

static bool fails(const faults *f, uint64_t chosen)
{
    for (uint32_t i = 0; i < f->set_count; i++)
        if ((chosen & f->sets[i]) == f->sets[i])
            return true;
    return false;
}

static deputy_status test(void *user, const bool *chosen, test_result *out)
{
    faults *f = user;
    uint64_t items = 0;
    for (uint32_t i = 0; i < f->item_count; i++)
        items |= (uint64_t)chosen[i] << i;
    *out = f->tests++ == f->most_tests ? TEST_NOT_RUN : fails(f, items) ? TEST_FAILED : TEST_PASSED;
    return DEPUTY_OK;
}

static faults random_faults(uint64_t seed)
{
    uint64_t random = seed << 32;
    faults f = {.set_count = 1 + seed % MOST_SETS, .most_tests = UINT32_MAX};
    f.item_count = 1 + (uint32_t)(random_next(&random) % 64);
    for (uint32_t i = 0; i < f.set_count; i++)
        for (uint64_t size = 1 + random_next(&random) % 5; size > 0; size--)
            f.sets[i] |= UINT64_C(1) << random_next(&random) % f.item_count;
    return f;
}

static isolate_search run(faults *f, uint32_t *members, uint32_t most_members)
{
    isolate_search search = {f->item_count, test, f, .most_members = most_members};
    search.members = members;
    assert_ok(isolate_run(&search));
    return search;
}

static void finds_a_set_that_fails_and_needs_each_member(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        faults f = random_faults(seed);
        uint32_t members[64];
        isolate_search search = run(&f, members, COUNT_OF(members));
        uint64_t found = 0;
        for (uint32_t i = 0; i < search.member_count; i++)
            found |= UINT64_C(1) << members[i];
        bool is_minimal = search.is_whole && fails(&f, found);
        for (uint32_t i = 0; i < search.member_count; i++)
            is_minimal &= !fails(&f, found & ~(UINT64_C(1) << members[i]));
        double halvings = ceil(log2(f.item_count));
        if (!is_minimal || f.tests > (2 * search.member_count - 1) * (halvings + 1))
            fail_msg("seed %d: found %llx in %u tests", (int)seed, (unsigned long long)found,
                     f.tests);
    }
}

static void a_neighbour_costs_two_more_tests(void **state)
{
    (void)state;
    faults f = {{UINT64_C(3) << 40}, 1, 64, .most_tests = UINT32_MAX};
    uint32_t members[2];
    assert_true(run(&f, members, 2).is_whole);
    assert_int_equal(members[0], 41);
    assert_int_equal(members[1], 40);
    assert_int_equal(f.tests, 6 + 2);
}

static void a_large_set_is_known_by_its_ends(void **state)
{
    (void)state;
    faults f = {{UINT64_C(0xFFFFF) << 8}, 1, 64, .most_tests = UINT32_MAX};
    uint32_t members[2];
    assert_false(run(&f, members, 2).is_whole);
    assert_int_equal(members[0], 27);
    assert_int_equal(members[1], 8);
}

static void a_search_that_is_stopped_claims_no_more_than_it_knows(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        faults f = random_faults(seed);
        uint32_t all[64];
        isolate_search whole = run(&f, all, COUNT_OF(all));
        if (!f.tests)
            continue;
        f.most_tests = (uint32_t)seed % f.tests;
        f.tests = 0;
        uint32_t some[64];
        isolate_search part = run(&f, some, COUNT_OF(some));
        assert_int_equal(f.tests, f.most_tests + 1);
        assert_false(part.is_whole);
        assert_in_range(all[0], part.suspects_first, part.suspects_end - 1);
        assert_true(part.member_count <= whole.member_count);
        for (uint32_t i = 0; i < part.member_count; i++)
            assert_int_equal(some[i], all[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_set_that_fails_and_needs_each_member),
        cmocka_unit_test(a_neighbour_costs_two_more_tests),
        cmocka_unit_test(a_large_set_is_known_by_its_ends),
        cmocka_unit_test(a_search_that_is_stopped_claims_no_more_than_it_knows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
