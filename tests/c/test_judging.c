/* Parts, comparisons, tolerances, the acceptance test and probation. */
#include "testing.h"

#include "base/random.h"
#include "check/compare.h"
#include "run/probation.h"

#include <deputy/deputy.h>

#define assert_near(a, b) assert_true(fabs((a) - (b)) <= 1e-5 * (b) + 1e-12)

static const tolerance_terms usual = {ARITHMETIC_NARROW, .max_error = NAN, .min_cosine = NAN,
                                      .share = 1};

static double uniform(uint64_t *random)
{
    return 2 * random_unit(random) - 1;
}

static deputy_tensor floats(deputy_shape shape)
{
    return (deputy_tensor){.name = "y", .type = DEPUTY_FLOAT32, .shape = shape};
}

static difference between(deputy_shape shape, const float *got, const float *wanted)
{
    deputy_tensor tensor = floats(shape);
    return difference_between(&tensor, got, wanted);
}

static void test_sums_match_a_plain_loop_for_any_type_and_shape(void **state)
{
    (void)state;
    static const deputy_type types[] = {DEPUTY_FLOAT32, DEPUTY_FLOAT16, DEPUTY_FLOAT64, DEPUTY_INT8,
                                        DEPUTY_UINT8,   DEPUTY_INT16,   DEPUTY_INT4};
    static const int64_t lengths[] = {1, 2, 3, 7, 50, 300, 1100};
    static const float scale = 0.25F;
    static const int32_t zero_point = 3;
    enum { MOST = 8000 };
    static double stored[2][MOST], values[2][MOST];
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed << 32;
        deputy_tensor t = {.type = types[seed % COUNT_OF(types)], .shape.rank = (int)(seed % 6)};
        if (!type_is_float(t.type))
            t.quantization =
                (deputy_quantization){.count = 1, .scales = &scale, .zero_points = &zero_point};
        int64_t count = 1;
        for (int32_t i = 0; i < t.shape.rank; count *= t.shape.dims[i++]) {
            int64_t length = lengths[random_next(&random) % COUNT_OF(lengths)];
            t.shape.dims[i] = count * length <= MOST ? length : 1;
        }
        ratio plain = {0};
        for (int side = 0; side < 2; side++) {
            for (int64_t i = 0; i < count; i++)
                values[side][i] = 4 * uniform(&random);
            tensor_write(&t, stored[side], 0, (size_t)count, values[side]);
            tensor_read(&t, stored[side], 0, (size_t)count, values[side]);
        }
        for (int64_t i = 0; i < count; i++) {
            plain.error += pow(values[0][i] - values[1][i], 2);
            plain.scale += pow(values[1][i], 2);
        }
        difference d = difference_between(&t, stored[0], stored[1]);
        assert_near(d.measures[MEASURE_WHOLE].error, plain.error);
        assert_near(d.measures[MEASURE_WHOLE].scale, plain.scale);
        d = difference_between(&t, stored[1], stored[1]);
        assert_true(difference_error(&d) == 0 && d.lost_margin == 0 && d.rows == d.rows_agreeing);
    }
}

static void test_nan_and_infinity_must_be_where_the_standby_has_them(void **state)
{
    (void)state;
    deputy_shape shape = {2, {1, 3}};
    difference d = between(shape, (float[]){NAN, -INFINITY, 6}, (float[]){NAN, -INFINITY, 3});
    assert_near(difference_relative(&d), 1);
    assert_near(difference_cosine(&d), 1);
    d = between(shape, (float[]){1, INFINITY, 1}, (float[]){1, 1e30F, 1});
    assert_true(isinf(difference_error(&d)));
}

static void test_an_offset_does_not_hide_an_error(void **state)
{
    (void)state;
    float got[400], wanted[400];
    for (int i = 0; i < 400; i++) {
        wanted[i] = i % 2 ? -64 : -76;
        got[i] = wanted[i] + (i % 4 < 2 ? 0.5F : -0.5F);
    }
    for (int64_t rows = 1; rows <= 20; rows *= 20) {
        difference d = between((deputy_shape){2, {rows, 400 / rows}}, got, wanted);
        assert_true(difference_relative(&d) < 0.01);
        assert_near(difference_error(&d), 0.5 / 6);
    }
}

static void test_a_quiet_channel_is_judged_on_its_own_scale_in_any_layout(void **state)
{
    (void)state;
    static const struct {
        deputy_shape shape;
        int stride;
    } layouts[] = {{{2, {64, 6}}, 1},
                   {{3, {1, 64, 6}}, 1},
                   {{3, {1, 6, 64}}, 64},
                   {{4, {1, 8, 8, 6}}, 1},
                   {{4, {1, 6, 8, 8}}, 64}};
    for (size_t k = 0; k < COUNT_OF(layouts); k++) {
        float got[384], wanted[384];
        uint64_t random = k;
        for (int i = 0; i < 384; i++) {
            bool is_score = i / layouts[k].stride % 6 >= 4;
            wanted[i] = (float)uniform(&random) * (is_score ? 1 : 640);
            got[i] = is_score ? 0 : wanted[i];
        }
        difference d = between(layouts[k].shape, got, wanted);
        assert_true(difference_relative(&d) < 0.002);
        assert_near(difference_error(&d), 0.25);
    }
}

static void test_a_lost_class_counts_only_if_its_margin_was_clear(void **state)
{
    (void)state;
    enum { PLACES = 10000 };
    static float got[3 * PLACES], wanted[3 * PLACES];
    deputy_tensor tensor = floats((deputy_shape){4, {1, 3, 100, 100}});
    output_part whole = part_of_tensor(&tensor);
    tolerance t = tolerance_make(&whole, usual, (part_evidence){NO_NOISE_FLOOR, 0});
    for (int is_clear = 0; is_clear < 2; is_clear++) {
        for (int i = 0; i < 3 * PLACES; i++)
            got[i] = wanted[i] = i < PLACES ? 1 : 0.25F;
        wanted[PLACES + 77] = got[77] = is_clear ? 0.5F : 0.999F;
        got[PLACES + 77] = 1;
        difference d = difference_between(&tensor, got, wanted);
        assert_true(d.rows - d.rows_agreeing == 1 && difference_error(&d) < t.pooled);
        assert_true(is_clear ? tolerance_single_error(&t, &d) > t.single
                             : tolerance_answer_error(&t, &d) < t.pooled);
    }
}

static double changes_between(const int64_t *got, int64_t got_rows, const int64_t *wanted,
                              int64_t wanted_rows)
{
    deputy_tensor tensor = {.type = DEPUTY_INT64, .shape = {2, {-1, 1}}};
    output_part list = part_of_tensor(&tensor);
    list.kind = PART_LIST;
    difference d = compare_part(&list, &(deputy_buffer){(void *)got, 0, {2, {got_rows, 1}}},
                                &(deputy_buffer){(void *)wanted, 0, {2, {wanted_rows, 1}}});
    return d.measures[MEASURE_CHANGES].error;
}

static void test_a_list_pays_for_each_row_that_it_lacks_and_little_for_their_order(void **state)
{
    (void)state;
    const int64_t wanted[] = {1, 2, 3, 4, 5, 6};
    assert_true(changes_between(wanted, 6, wanted, 6) == 0);
    assert_true(changes_between(NULL, 0, NULL, 0) == 0);
    assert_true(changes_between((int64_t[]){1, 3, 2, 4, 5, 6}, 6, wanted, 6) == 0.25);
    assert_true(changes_between(wanted + 1, 5, wanted, 6) == 1 + 1.0 / 16);
    assert_true(changes_between((int64_t[]){1, 1, 1, 1, 1, 1}, 6, wanted, 6) == 5);
    assert_true(changes_between(NULL, 0, wanted, 6) == 6);
    assert_true(changes_between((int64_t[]){(1L << 60) + 1}, 1, (int64_t[]){1L << 60}, 1) == 1);
}

/* y = Transpose(Concat(Tanh(x), Sigmoid(z))), with x [1,4,5] and z [1,2,5]. */
static graph *joined_head(void)
{
    static const int32_t t[] = {0, 1, 2, 3, 4, 5};
    static const int64_t axis = 1, order[] = {0, 2, 1};
    static const deputy_attribute attributes[] = {
        {.name = "axis", .kind = DEPUTY_ATTRIBUTE_INT, .count = 1, .values = &axis},
        {.name = "perm", .kind = DEPUTY_ATTRIBUTE_INTS, .count = 3, .values = order}};
    static const deputy_shape shapes[] = {{3, {1, 4, 5}}, {3, {1, 2, 5}}, {3, {1, 4, 5}},
                                          {3, {1, 2, 5}}, {3, {1, 6, 5}}, {3, {1, 5, 6}}};
    static const char *const ops[] = {"Tanh", "Sigmoid", "Concat", "Transpose"};
    static const int first_inputs[] = {0, 1, 2, 4};
    graph *g = NULL;
    assert_ok(graph_create(DEPUTY_ONNX, 6, 4, 2, 1, &g));
    for (int i = 0; i < 6; i++)
        g->tensors[i] = floats(shapes[i]);
    for (int n = 0; n < 4; n++)
        g->nodes[n] = (deputy_node){.op = ops[n],
                                    .version = 13,
                                    .inputs = &t[first_inputs[n]],
                                    .input_count = n == 2 ? 2 : 1,
                                    .outputs = &t[n + 2],
                                    .output_count = 1,
                                    .attributes = &attributes[n == 3],
                                    .attribute_count = n >= 2};
    g->inputs[1] = 1;
    g->outputs[0] = 5;
    assert_ok(graph_finish(g));
    return g;
}

static void test_parts_are_found_behind_moves_and_have_their_own_budgets(void **state)
{
    (void)state;
    graph *g = joined_head();
    criteria *c = NULL;
    criteria_request request = {g, g->outputs, 1, (arithmetic[4]){ARITHMETIC_NARROW},
                                .terms = usual};
    assert_ok(criteria_create(&request, &c));
    assert_int_equal(c->list.count, 2);
    assert_true(c->list.parts[0].kind == PART_VALUES && c->tolerances[0].pooled == 0.01);
    assert_true(c->list.parts[1].kind == PART_MASK && c->tolerances[1].pooled == 0.0005);
    for (int at = 0; at < 30; at++) {
        float got[30] = {0}, wanted[30] = {0};
        got[at] = 1;
        for (int k = 0; k < 2; k++) {
            difference d = compare_part(&c->list.parts[k], &(deputy_buffer){.data = got},
                                        &(deputy_buffer){wanted, 120, g->tensors[5].shape});
            assert_true(d.max_abs == (k == (at % 6 >= 4)));
        }
    }
    criteria_destroy(c);
    graph_release(g);
}

static void test_budgets_follow_from_the_terms_and_no_floor_licenses_zeros(void **state)
{
    (void)state;
    deputy_tensor tensor = floats((deputy_shape){1, {8}});
    output_part whole = part_of_tensor(&tensor);
    const part_evidence none = {NO_NOISE_FLOOR, 0}, dark = {{0.98, 1.5, 3}, 0};
    assert_near(tolerance_make(&whole, usual, (part_evidence){{0.1, 0.2, 0}, 0}).pooled, 0.13);
    assert_true(tolerance_make(&whole, usual, dark).later == MOST_BUDGET);
    tolerance_terms terms = usual;
    terms.skips_rounding = true;
    assert_near(tolerance_make(&whole, terms, dark).later, 0.01);
    terms = usual;
    terms.share = 0.25;
    assert_near(tolerance_make(&whole, terms, none).pooled, 0.005);
    terms.is_state = true;
    assert_near(tolerance_make(&whole, terms, none).pooled, 0.0005);
    terms.max_error = 0.04;
    assert_near(tolerance_make(&whole, terms, dark).later, 0.01);
}

static difference off_by(double error)
{
    return (difference){.measures[MEASURE_WHOLE] = {error * error, 1}, .elements = 8};
}

static void test_the_bound_seldom_accepts_a_plan_that_is_over_budget(void **state)
{
    (void)state;
    const tolerance t = {.terms = usual, .single = INFINITY};
    int over = 0, under = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        uint64_t random = seed << 32;
        error_tally seen = {0};
        for (int i = 0; i < LEAST_EVIDENCE; i++) {
            assert_int_equal(acceptance_test(&seen, &t, 10), UNKNOWN);
            difference d = off_by(sqrt(2 * random_unit(&random))); /* Pooled, this is 1. */
            acceptance_add(&seen, &t, &d);
        }
        over += acceptance_test(&seen, &t, 0.99) == ACCEPTED;
        under += acceptance_test(&seen, &t, 1.4) == ACCEPTED;
    }
    assert_in_range(over, 0, 30);
    assert_in_range(under, 390, 400);
}

static verdict judge_error(probation *p, double error, uint64_t input, bool real)
{
    difference d = off_by(error);
    return probation_judge(p, &d, (hash){input, 1}, real).verdict;
}

static void test_probation_lasts_until_distinct_real_inputs_settle_it(void **state)
{
    (void)state;
    deputy_tensor tensor = floats((deputy_shape){1, {8}});
    output_part whole = part_of_tensor(&tensor);
    tolerance t = tolerance_make(&whole, usual, (part_evidence){NO_NOISE_FLOOR, 0});
    criteria c = {.list = {.parts = &whole, .count = 1}, .tolerances = &t};
    probation p;
    probation_init(&p, &c.pool, &c, false);
    for (uint64_t i = 0; i < 20; i++) {
        assert_int_equal(judge_error(&p, 0, 1, true), WITHIN_BUDGET);
        assert_int_equal(judge_error(&p, 0, 100 + i, false), WITHIN_BUDGET);
    }
    assert_int_equal(judge_error(&p, 0.025, 2, true), OVER_BUDGET);
    assert_false(probation_has_seen(&p, (hash){2, 1}));
    assert_int_equal(judge_error(&p, 0.5, 3, true), WRONG);
    uint64_t last = 2;
    while (p.is_on && last < AMPLE_EVIDENCE)
        assert_int_equal(judge_error(&p, 0, ++last, true), WITHIN_BUDGET);
    assert_in_range(last, LEAST_EVIDENCE + 1, AMPLE_EVIDENCE - 1); /* One bad input left a doubt. */

    probation_restart(&p);
    for (uint64_t i = 1; i <= 8; i++)
        assert_int_equal(judge_error(&p, 0.02, i, true), i < 8 ? OVER_BUDGET : POOL_IS_OVER);
    for (uint64_t i = 1; i <= 8; i++) {
        assert_true(p.is_on);
        assert_int_equal(judge_error(&p, 0.005, i, true), WITHIN_BUDGET);
    }
    assert_false(p.is_on);
    probation_mark_state(&p, 0);
    assert_true(p.is_on && judge_error(&p, 0.005, 9, true) == WRONG);
    pool_free(&c.pool);
}

static void test_an_input_that_is_no_worse_than_the_floors_worst_has_passed(void **state)
{
    (void)state;
    deputy_tensor tensor = floats((deputy_shape){1, {8}});
    output_part whole = part_of_tensor(&tensor);
    for (int has_limit = 0; has_limit < 2; has_limit++) {
        tolerance_terms terms = usual;
        terms.max_error = has_limit ? 0.05 : NAN;
        tolerance t = tolerance_make(&whole, terms, (part_evidence){{0.03, 0.04, 0.07}, 1});
        criteria c = {.list = {.parts = &whole, .count = 1}, .tolerances = &t};
        probation p;
        probation_init(&p, &c.pool, &c, false);
        assert_int_equal(judge_error(&p, 0.08, 1, true), has_limit ? OVER_BUDGET : WITHIN_NOISE);
        assert_int_equal(probation_has_seen(&p, (hash){1, 1}), !has_limit);
        assert_int_equal(judge_error(&p, 0.1, 2, true), OVER_BUDGET);
        for (uint64_t i = 3; i < LEAST_EVIDENCE; i++)
            judge_error(&p, 0.08, i, true);
        assert_int_equal(judge_error(&p, 0.08, LEAST_EVIDENCE, true), POOL_IS_OVER);
        pool_free(&c.pool);
    }
}

static void test_a_high_floor_is_doubted_for_outputs_of_another_size(void **state)
{
    (void)state;
    deputy_tensor tensor = floats((deputy_shape){1, {8}});
    output_part whole = part_of_tensor(&tensor);
    for (int is_dark = 0; is_dark < 2; is_dark++) {
        part_evidence evidence = {{0.2, 0.2, 0.2}, is_dark ? 0.01 : 1};
        tolerance t = tolerance_make(&whole, usual, evidence);
        criteria c = {.list = {.parts = &whole, .count = 1}, .tolerances = &t};
        probation p;
        probation_init(&p, &c.pool, &c, true);
        difference close = off_by(0.005), loose = off_by(0.2);
        assert_false(probation_judge(&p, &close, (hash){1, 1}, true).leans_on_floor);
        judgement j = probation_judge(&p, &loose, (hash){2, 1}, true);
        assert_true(j.verdict == WITHIN_BUDGET && j.leans_on_floor);
        assert_int_equal(j.is_far_from_floor, is_dark);
        pool_free(&c.pool);
    }
}

static void test_applications_get_both_the_plain_and_the_judged_error(void **state)
{
    (void)state;
    float got[] = {-63, -75, -65, -77}, wanted[] = {-64, -76, -64, -76};
    const deputy_shape shape = {2, {1, 4}};
    deputy_difference d = {0};
    assert_ok(deputy_difference_add(&d, &(deputy_port){.type = DEPUTY_FLOAT32},
                                    &(deputy_buffer){got, sizeof got, shape},
                                    &(deputy_buffer){wanted, sizeof wanted, shape}));
    assert_near(d.error, 1 / hypot(70, 6));
    assert_near(deputy_difference_judged(&d), 1.0 / 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sums_match_a_plain_loop_for_any_type_and_shape),
        cmocka_unit_test(test_nan_and_infinity_must_be_where_the_standby_has_them),
        cmocka_unit_test(test_an_offset_does_not_hide_an_error),
        cmocka_unit_test(test_a_quiet_channel_is_judged_on_its_own_scale_in_any_layout),
        cmocka_unit_test(test_a_lost_class_counts_only_if_its_margin_was_clear),
        cmocka_unit_test(test_a_list_pays_for_each_row_that_it_lacks_and_little_for_their_order),
        cmocka_unit_test(test_parts_are_found_behind_moves_and_have_their_own_budgets),
        cmocka_unit_test(test_budgets_follow_from_the_terms_and_no_floor_licenses_zeros),
        cmocka_unit_test(test_the_bound_seldom_accepts_a_plan_that_is_over_budget),
        cmocka_unit_test(test_probation_lasts_until_distinct_real_inputs_settle_it),
        cmocka_unit_test(test_an_input_that_is_no_worse_than_the_floors_worst_has_passed),
        cmocka_unit_test(test_a_high_floor_is_doubted_for_outputs_of_another_size),
        cmocka_unit_test(test_applications_get_both_the_plain_and_the_judged_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
