/* Compilations, and what only a compilation can tell of a device. */
#include "hiai.h"

#include "neural/folder.h"

/* A folder holds one model for good, so its version never has to change. */
#define CACHE_VERSION 1
#define OH_ADD 1

/* Left to itself, HiAI moves to the CPU whatever the NPU cannot compile. */
static deputy_status forbid_fallback(const hiai *h, oh_compilation *c)
{
    static int only_npu[] = {HIAI_DEVICE_NPU};
    TRY(driver_check(&h->driver, h->foundation.set_device_order(c, only_npu, 1),
                     "keeping to the NPU"));
    return driver_check(&h->driver, h->foundation.set_fallback(c, HIAI_FALLBACK_DISABLED),
                        "turning off the fallback");
}

static deputy_status prepare(const hiai *h, const oh_model *model, hiai_wishes wishes,
                             const char *folder, oh_compilation **out)
{
    oh_compilation *c = *out =
        model ? h->api.compilation_create(model) : h->api.compilation_from_cache();
    TRY(hiai_made(h, c, "compilation"));
    TRY(OH_CALL(h, set_device, c, h->device));
    TRY(OH_CALL(h, enable_float16, c, wishes.float16));
    TRY(OH_CALL(h, set_performance, c, wishes.performance));
    TRY(OH_CALL(h, set_priority, c, wishes.priority));
    if (wishes.cache)
        TRY(OH_CALL(h, set_cache, c, folder, CACHE_VERSION));
    return h->foundation.set_fallback ? forbid_fallback(h, c) : DEPUTY_OK;
}

deputy_status compilation_build(const hiai *h, const oh_model *model, int mode, const char *folder,
                                oh_compilation **out)
{
    hiai_wishes wishes = h->granted;
    wishes.float16 &= mode == MODE_RELAXED;
    wishes.cache &= folder != NULL;
    TRY(prepare(h, model, wishes, folder, out));
    return OH_CALL(h, build, *out);
}

/* Some Kirin drivers answer the query with an empty list. They are asked to compile instead. */
deputy_status compilation_ask_device(nn_builder *b, int mode, bool *out)
{
    const hiai *h = hiai_of(b);
    const bool *available = NULL;
    uint32_t count = 0;
    TRY(OH_CALL(h, available, b->model, h->device, &available, &count));
    *out = true;
    for (uint32_t i = 0; i < count; i++)
        *out &= available[i];
    if (count == b->operation_count || !*out)
        return DEPUTY_OK;
    oh_compilation *c = NULL;
    deputy_status status = compilation_build(h, b->model, mode, NULL, &c);
    if (c)
        h->api.compilation_destroy(&c);
    *out = status == DEPUTY_OK;
    return status == DEPUTY_FAILED ? DEPUTY_OK : status;
}

/* ---- Wishes --------------------------------------------------------------------------------- */

static deputy_status make_sum(nn_builder *b)
{
    const deputy_tensor t = {.type = DEPUTY_FLOAT32, .shape = {4, {1, 2, 2, 4}}};
    uint32_t operands[3];
    TRY(builder_begin(b));
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        TRY(builder_new_tensor(b, &t, &operands[i]));
    TRY(operands_add_operation(b, OH_ADD, NULL, (oh_indexes){operands, 2},
                               (oh_indexes){operands + 2, 1}));
    return operands_finish_model(b, MODE_FLOAT, operands, 2, operands + 2, 1);
}

/* Wishes are weighed before the model is, so any other failure means that they were granted. */
static deputy_status try_wishes(const nn_builder *b, hiai_wishes wishes, bool *out_granted)
{
    const hiai *h = hiai_of(b);
    nn_folder folder = {0};
    oh_compilation *c = NULL;
    deputy_status status = wishes.cache ? folder_create(h->driver.core, &folder) : DEPUTY_OK;
    if (status == DEPUTY_OK)
        status = prepare(h, b->model, wishes, folder.path, &c);
    if (status == DEPUTY_OK)
        *out_granted = h->api.build(c) != OH_OPERATION_FORBIDDEN;
    if (c)
        h->api.compilation_destroy(&c);
    folder_remove(&folder);
    return status;
}

static deputy_status require_wish(const nn_builder *b, hiai_wishes wish, const char *option)
{
    bool is_granted = false;
    TRY(try_wishes(b, wish, &is_granted));
    return is_granted ? DEPUTY_OK
                      : b->driver->core->fail(DEPUTY_INVALID,
                                              "%s cannot be given a %s; leave that option out",
                                              b->driver->device_names, option);
}

static deputy_status weigh_wishes(nn_builder *b, hiai_wishes *wishes)
{
    bool are_granted = false;
    TRY(make_sum(b));
    TRY(try_wishes(b, *wishes, &are_granted));
    if (are_granted)
        return DEPUTY_OK;
    if (wishes->performance)
        TRY(require_wish(b, (hiai_wishes){.performance = wishes->performance}, "performance_mode"));
    if (wishes->priority)
        TRY(require_wish(b, (hiai_wishes){.priority = wishes->priority}, "priority"));
    TRY(try_wishes(b, (hiai_wishes){.float16 = true}, &wishes->float16));
    return try_wishes(b, (hiai_wishes){.cache = true}, &wishes->cache);
}

/* The API has no query for these, so the device is asked to compile one sum with them. */
deputy_status compilation_find_wishes(hiai *h, hiai_wishes wanted)
{
    const deputy_graph empty = {0};
    nn_builder b;
    deputy_status status = builder_open(&h->driver, &empty, &b);
    if (status == DEPUTY_OK)
        status = weigh_wishes(&b, &wanted);
    builder_close(&b);
    h->granted = wanted;
    return status;
}
