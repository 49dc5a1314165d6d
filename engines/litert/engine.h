/* What the files of this engine share: each of LiteRT's C APIs is one litert_api. */
#ifndef DEPUTY_LITERT_ENGINE_H
#define DEPUTY_LITERT_ENGINE_H

#include "litert/litert.h"

#define LITERT_FIX "pip install 'npu-deputy[litert]', or set litert_library"
#define LITERT_OTHER "ai-edge-litert 2.4 has one, which the option litert_library can name"

/* libLiteRt.so cannot give an output whose size only a run decides, as a loop's may be. So a slice
 * with a loop ends in this custom op, which does nothing. It reads the slice's results, so they are
 * still in LiteRT's own memory after the run, and its one output is the model's. */
#define LITERT_KEEP_OP "DeputyKeep"

typedef struct litert_api {
    const char *symbol; /* A library that exports this has this API. */
    deputy_status (*open)(litert *library);
    void (*close)(litert *library);
    /* Attaches the model's probe, and calls litert_create_ports. `unload` follows a failure too. */
    deputy_status (*load)(litert_model *model, const void *bytes, size_t size);
    void (*unload)(litert_model *model);
    deputy_status (*resize)(litert_model *model, uint32_t input, const int *dims, int rank);
    deputy_status (*allocate)(litert_model *model);
    /* Runs on the call's inputs. It may write straight into an output that has data and room;
     * either way, each output tensor's data is the answer until the next call. */
    deputy_status (*invoke)(litert_model *model, const deputy_call *call);
} litert_api;

extern const litert_api litert_compiled_api, litert_classic_api;

struct litert {
    const deputy_core *core;
    const litert_api *api;
    void *handle;
    void *state;                          /* It belongs to the API. */
    const struct litert_accelerator *gpu; /* Or NULL. */
    char version[64];
};

/* A delegate of the engine's own, around the one in the settings. It claims nothing, and brings
 * back the main subgraph's context, through which every tensor can be seen. */
typedef struct litert_probe {
    TfLiteDelegate delegate;
    TfLiteDelegate *inner;         /* Or NULL. */
    litert_custom_ops *custom_ops; /* Or NULL. */
    TfLiteContext *context;
    /* The context offers these functions only while a delegate is choosing, so they are kept. */
    TfLiteStatus (*get_plan)(TfLiteContext *context, TfLiteIntArray **out_plan);
    TfLiteStatus (*get_node)(TfLiteContext *context, int index, TfLiteNode **out_node,
                             TfLiteRegistration **out_registration);
    /* With `lists_signatures`, each subgraph's context, or NULL for one that no delegate is shown.
     */
    TfLiteContext **subgraphs;
    int subgraph_count;
    bool notes_subgraphs;
    bool saw_state;
    int left_over; /* How many of the main subgraph's nodes `inner` has not taken. */
    /* Set for each of the main subgraph's first `node_count` nodes that `inner` takes. */
    bool *claimed;
    uint32_t node_count;
    bool only_asks; /* `inner` believes that it has taken them, and none of its kernels is made. */
    /* The model is a slice for the CPU, in which every SLICE's bounds are constants. */
    bool is_cpu_slice;
    bool is_builtin; /* No delegate follows the probe. */
    /* The values of the main subgraph's first `lent_count` tensors, or NULL where the model has
     * them. */
    const void *const *lent;
    uint32_t lent_count;
    /* Unless it is NULL, the model ends in LITERT_KEEP_OP, and these stand for its outputs. */
    const int32_t *results;
    uint32_t result_count;
} litert_probe;

struct litert_model {
    litert *library;
    litert_settings settings;
    litert_probe probe;
    uint32_t input_count, output_count;
    int *ports;     /* The tensors of the inputs, and then those of the outputs. */
    bool allocated; /* The tensors are allocated for the inputs' present shapes. */
    bool dynamic;
    litert_signature *signatures;
    uint32_t signature_count;
    const litert_signature *chosen; /* It is NULL if the main subgraph is run. */
    void *state;                    /* It belongs to the API. */
};

void litert_probe_init(litert_probe *probe, const litert_settings *settings);
/* LiteRT's SLICE believes the shape that its output has already, even after a resize. For a CPU
 * slice this takes those shapes away. LiteRT must be about to prepare the model's nodes. */
void litert_probe_forget_shapes(const litert_probe *probe);
/* Lets a node of a CPU slice run, if it is a recurrent op in its pure form. */
TfLiteStatus litert_wrap_recurrent(TfLiteNode *node, TfLiteRegistration *kernel);
/* litert_load, with what the caller has set in `probe`. */
deputy_status litert_load_probed(litert *library, const void *bytes, size_t size,
                                 const litert_settings *settings, const litert_probe *probe,
                                 litert_model **out);
deputy_status litert_create_ports(litert_model *model, size_t inputs, size_t outputs);
TfLiteTensor *litert_port(const litert_model *model, uint32_t port);

/* Runs the model, and leaves its outputs where they are. It must have `results`. */
deputy_status litert_run_for_shapes(litert_model *model, const deputy_call *call);

/* Gives false if memory is short. */
bool litert_note_subgraph(litert_probe *probe, TfLiteContext *context);
/* The caller fills in the subgraph and the ports. `*out` is NULL for one that LiteRT has made up.
 */
deputy_status litert_add_signature(litert_model *model, const char *name, size_t inputs,
                                   size_t outputs, litert_signature **out);
/* Once all are added: if the settings name one, this sets `chosen` and creates the model's ports.
 */
deputy_status litert_choose_signature(litert_model *model);
/* Fails with the problem, and with the names that there are. */
deputy_status litert_fail_for_signature(const litert_model *model, const char *problem);
/* Once the model is loaded, the probe's context becomes that of the chosen signature. */
void litert_enter_signature(litert_model *model);
void litert_free_signatures(litert_model *model);

bool litert_has_shape(const TfLiteTensor *tensor, const deputy_shape *shape);
/* Whether the model is ready to run on inputs of these shapes. */
bool litert_is_ready_for(const litert_model *model, const deputy_buffer *inputs);

typedef struct litert_written {
    void *bytes;
    size_t size;
    const void **lent; /* For the probe, with an item for each of the graph's tensors; or NULL. */
} litert_written;

bool litert_has_loop(const deputy_graph *graph);

/* Writes the graph out. `shapes` is NULL, or has a shape for each tensor in place of the graph's.
 * With `for_cpu`, large weights stay where they are, those that were sparse are so again, and nodes
 * may not keep their positions. The caller frees `bytes` and `lent`, after a failure too. */
deputy_status litert_write(const litert *library, const deputy_graph *given,
                           const deputy_shape *shapes, bool for_cpu, litert_written *out);

typedef struct litert_symbol {
    const char *name;
    size_t offset; /* Of its pointer in a struct of functions. */
} litert_symbol;

deputy_status litert_find_symbols(const litert *library, const litert_symbol *symbols, size_t count,
                                  void *out_functions);

/* These are macros so that the analyser sees which code comes back. */
#define litert_fail(library, status, ...) ((library)->core->fail(status, __VA_ARGS__), (status))
#define litert_fail_memory(library) litert_fail(library, DEPUTY_NO_MEMORY, "out of memory")

#endif
