/* A backend is shown its target's variant of a slice, and its answers come back for the slice. */
#include "rig.h"

#include "run/compile.h"

/* Turns the rig's one ADD into a NEG of the constant, and then an ADD of that. */
static deputy_status split_in_two(graph *from, void *context, graph_builder *out)
{
    (void)context;
    TRY(graph_builder_open(out, from));
    deputy_node node = from->nodes[0];
    int32_t inputs[] = {node.inputs[0], graph_builder_add_tensor(out, from->tensors)};
    graph_builder_add_node(out,
                           &(deputy_node){.name = "negation",
                                          .op = "NEG",
                                          .input_count = 1,
                                          .inputs = &node.inputs[1],
                                          .output_count = 1,
                                          .outputs = &inputs[1]},
                           &(int32_t){0}, 1);
    node.inputs = inputs;
    graph_builder_add_node(out, &node, &(int32_t){0}, 1);
    return DEPUTY_OK;
}

static const rewrite_pass split_pass = {"split", 1, false, split_in_two};
static const target plain = {.name = "faulty", .backend = 1};
static const target rewritten = {.name = "faulty", .backend = 1, .recipe = {{&split_pass}, 1}};
static const options defaults = {.compile_timeout_ms = NAN};
static const environment env = {.options = &defaults, .threads = 1, .deadline = NEVER};

static void answers_come_back_for_the_users_node(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "", true);
    deputy_verdict verdict;
    assert_ok(slice_accept(&env, r.backend, &plain, r.slice.graph, &verdict));
    assert_int_equal(verdict.support, DEPUTY_SUPPORT_YES);
    assert_ok(slice_accept(&env, r.backend, &rewritten, r.slice.graph, &verdict));
    assert_int_equal(verdict.support, DEPUTY_SUPPORT_NO);
    assert_string_equal(verdict.reason, "saw negation");

    /* The fixture gives node n 10 + n cycles. */
    deputy_cost whole, node;
    assert_ok(slice_estimate(&env, r.backend, &rewritten, r.slice.graph, &whole, &node));
    assert_int_equal(whole.ns, 5000);
    assert_int_equal(node.cycles, 10 + 11);
    rig_close(&r);
}

static void each_variant_is_compiled_once(void **state)
{
    (void)state;
    rig r;
    rig_open(&r, "", true);
    const target *targets[] = {&plain, &rewritten, &rewritten};
    compiled_slice made[COUNT_OF(targets)];
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        assert_ok(slice_compile(&env, r.backend, targets[i], r.slice.graph, NULL, &made[i]));
    assert_false(hash_equal(made[0].key, made[1].key));
    assert_ptr_not_equal(made[0].compiled, made[1].compiled);
    assert_ptr_equal(made[1].compiled, made[2].compiled);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        compiled_release(made[i].compiled);
    rig_close(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_come_back_for_the_users_node),
        cmocka_unit_test(each_variant_is_compiled_once),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
