/* The interface between Deputy and a backend: a shared library that exports deputy_backend().
 *
 * Rules for every function in the table:
 * - Deputy never calls one backend instance from two threads at once, unless it declares
 *   DEPUTY_REENTRANT. In a worker, every call comes from the same thread.
 * - Arguments are borrowed for the call. The exception is a slice's graph, which stays valid until
 *   the slice is released.
 * - A failure is reported with `return core->fail(code, ...)`.
 * - Structs grow only at their end, and Deputy zeroes those that it hands over to be filled in. */
#ifndef DEPUTY_BACKEND_H
#define DEPUTY_BACKEND_H

#include "op_info.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DEPUTY_BACKEND_VERSION 2 /* Deputy also loads backends that were built for version 1. */

/* ---- The graph view ------------------------------------------------------------------------- */

#define DEPUTY_NO_TENSOR (-1) /* An optional input or output that is left out. */

typedef struct deputy_tensor {
    const char *name; /* The model's own text: never NULL, but perhaps empty or repeated. */
    int32_t index;    /* The host's number for it. */
    deputy_type type;
    deputy_shape shape;
    deputy_quantization quantization;
    const void *data;                  /* NULL unless it is a constant. It may be unaligned. */
    size_t bytes;                      /* 0 while the shape is open. */
    uint16_t symbols[DEPUTY_MAX_RANK]; /* Open dimensions with the same one, not 0, are equal. */
    uint64_t reserved[2];
} deputy_tensor;

typedef enum deputy_attribute_kind {
    DEPUTY_ATTRIBUTE_INT = 0,    /* One int64_t. TFLite enums have their schema's values. */
    DEPUTY_ATTRIBUTE_FLOAT = 1,  /* One float. */
    DEPUTY_ATTRIBUTE_INTS = 2,   /* `count` of int64_t. */
    DEPUTY_ATTRIBUTE_FLOATS = 3, /* `count` of float. */
    DEPUTY_ATTRIBUTE_TEXT = 4,   /* `count` bytes, followed by a NUL. */
    DEPUTY_ATTRIBUTE_OPAQUE = 5, /* `count` bytes in the format's own encoding. */
} deputy_attribute_kind;

typedef struct deputy_attribute {
    const char *name; /* As the format's schema spells it: "stride_w", "kernel_shape". */
    deputy_attribute_kind kind;
    size_t count;
    const void *values;
} deputy_attribute;

/* deputy_core's `describe` says more of what a node means than these do. */
enum deputy_node_flags {
    DEPUTY_NODE_CUSTOM = 1 << 0,         /* Not one of the format's standard ops. */
    DEPUTY_NODE_JOINS_CONSUMER = 1 << 1, /* Copied into each slice that reads it: a QDQ's DQ. */
    DEPUTY_NODE_JOINS_PRODUCER = 1 << 2, /* Stays with the node that feeds it: a QDQ's Q. */
    DEPUTY_NODE_READS_SHAPE = 1 << 3,    /* Reads its inputs' shapes, and none of their values. */
    DEPUTY_NODE_SELECTS = 1 << 4,        /* Jumps on a small change of input: NMS, top-k. */
    DEPUTY_NODE_NO_FALLBACK = 1 << 5,    /* No CPU engine can run it: a precompiled op. */
    DEPUTY_NODE_PROBABILITY = 1 << 6,    /* Rounds even its least results as it does 1: sigmoid. */
};

typedef struct deputy_node {
    const char *name;   /* The model's own text, never NULL. */
    const char *op;     /* In the format's spelling: "CONV_2D", "Conv", or a custom op's name. */
    const char *domain; /* The ONNX domain; "" for the standard one and for TFLite. */
    int32_t index;      /* The host's number for it. */
    int32_t version;    /* The TFLite op version, or the ONNX opset of its domain. */
    uint32_t flags;
    uint32_t shape_inputs; /* Bit i: the values of input i decide an output's shape. */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t attribute_count;
    const int32_t *inputs; /* Positions in the graph's tensors, or DEPUTY_NO_TENSOR. */
    const int32_t *outputs;
    const deputy_attribute *attributes;
    int64_t macs; /* Multiply-accumulates, or elementary operations; 0 while shapes are open. */
    uint64_t reserved[2];
} deputy_node;

typedef struct deputy_graph {
    deputy_format format;
    uint32_t tensor_count;
    uint32_t node_count;
    uint32_t input_count;
    uint32_t output_count;
    const deputy_tensor *tensors;
    const deputy_node *nodes; /* In dependency order. */
    const int32_t *inputs;
    const int32_t *outputs;
} deputy_graph;

/* ---- Capabilities --------------------------------------------------------------------------- */

#define DEPUTY_MAX_MODES 6

typedef enum deputy_device_kind {
    DEPUTY_DEVICE_CPU = 0,
    DEPUTY_DEVICE_GPU = 1,
    DEPUTY_DEVICE_NPU = 2,
} deputy_device_kind;

/* Where a backend's times come from. */
typedef enum deputy_timing {
    DEPUTY_TIMING_MEASURED = 0,  /* A real device: Deputy times it. */
    DEPUTY_TIMING_ESTIMATED = 1, /* A vendor's compiler, through `estimate`. */
    DEPUTY_TIMING_SIMULATED = 2, /* A model of a device, through `estimate` and `device_ns`. */
    DEPUTY_TIMING_NONE = 3,      /* An emulator: a device's answers, but not its speed. */
} deputy_timing;

/* The coarsest arithmetic that a mode applies to float tensors. It sets the default budget. */
typedef enum deputy_precision {
    DEPUTY_PRECISION_FLOAT32 = 0,
    DEPUTY_PRECISION_FLOAT16 = 1,
    DEPUTY_PRECISION_INT8 = 2,
} deputy_precision;

enum deputy_mode_flags {
    DEPUTY_MODE_NOISE_FLOOR = 1 << 0,    /* A second kernel set: compared with, never planned. */
    DEPUTY_MODE_OPEN_SHAPES = 1 << 1,    /* One compilation serves every input shape. */
    DEPUTY_MODE_QUANTIZED_ONLY = 1 << 2, /* Like the first mode unless the model is quantised. */
    /* It compiles a slice whose inputs have open dimensions, and works out the other shapes in each
     * run, as deputy_call describes. Without it, Deputy pads such a slice to fixed sizes. */
    DEPUTY_MODE_FINDS_SHAPES = 1 << 3,
};

typedef struct deputy_mode {
    char name[24]; /* Mode "float" of backend "x" is the target "x/float"; "" is the target "x". */
    deputy_precision precision;
    uint32_t flags;
} deputy_mode;

enum deputy_features {
    DEPUTY_RUNS = 1 << 0,          /* Without it the backend only estimates, and serves no call. */
    DEPUTY_SAVES = 1 << 1,         /* `save` and `load` */
    DEPUTY_NODE_TIMES = 1 << 2,    /* `node_times` */
    DEPUTY_ESTIMATES = 1 << 3,     /* `estimate` */
    DEPUTY_ESTIMATES_CPU = 1 << 4, /* `estimate` also takes DEPUTY_DEVICES_CPU as a mode. */
    DEPUTY_SENSES = 1 << 5,        /* `sense` */
    DEPUTY_REENTRANT = 1 << 6,     /* `run` may be called from several threads at once. */
};

/* A limit or a hint of 0 means that there is none. */
typedef struct deputy_capabilities {
    char device[128];  /* With `version`, it keys the cache: a change voids all that is stored. */
    char version[128]; /* Of the engine and of the driver under it. */
    deputy_device_kind device_kind;
    deputy_timing timing;
    uint32_t features;
    uint32_t formats; /* 1 << deputy_format */
    uint64_t types;   /* 1 << deputy_type, for tensors that are not constants */
    uint32_t max_rank;
    uint32_t alignment; /* Of buffers: a power of two, at most 4096. */
    uint64_t max_tensor_bytes;
    uint64_t memory_bytes;
    double tops;
    double bandwidth_gb_s;
    double launch_us;          /* For each run of a slice. */
    double transfer_ns_per_kb; /* For each tensor that enters or leaves a slice. */
    double power_mw;           /* While it works. */
    uint32_t mode_count;       /* At least 1; the preferred mode comes first. */
    deputy_mode modes[DEPUTY_MAX_MODES];
    char extension[1024]; /* A JSON object with whatever else is worth showing, or "". */
} deputy_capabilities;

/* ---- Calls ---------------------------------------------------------------------------------- */

typedef enum deputy_support {
    DEPUTY_SUPPORT_NO = 0,
    DEPUTY_SUPPORT_PARTLY = 1, /* The op, but not with this value of `parameter`. */
    DEPUTY_SUPPORT_YES = 2,
} deputy_support;

typedef struct deputy_verdict {
    deputy_support support;
    char parameter[44];
    char reason[208];
} deputy_verdict;

#define DEPUTY_DEVICES_CPU (-1) /* For `estimate`: the CPU on the same chip as the device. */

typedef struct deputy_slice {
    const deputy_graph *graph;
    int32_t mode; /* A position in the capabilities' modes. */
    int32_t threads;
} deputy_slice;

/* The cost of a node or of a whole slice. Whatever is not known stays 0. */
typedef struct deputy_cost {
    int64_t ns;
    int64_t cycles;
    int64_t memory_bytes;
    double power_mw;
    double utilization; /* The share of the device's peak arithmetic, from 0 to 1. */
} deputy_cost;

#define DEPUTY_BUFFER_PADDING 64 /* Readable bytes past the end of a buffer that Deputy made. */

/* One run. In a worker the buffers are shared memory, aligned and padded. They repeat from run to
 * run, so a binding is worth keeping until the `id` or the `offset` that `find_shared` gives has
 * changed. An address does not identify memory: new memory often lies where freed memory did. */
typedef struct deputy_call {
    const deputy_buffer *inputs; /* In the order of the graph's inputs. Never write to them. */
    /* Under DEPUTY_MODE_FINDS_SHAPES an output may have data and an open rank, and its `bytes` is
     * then the room that it has. Set its shape, and write it only if it fits. If it does not, the
     * run still succeeds, and Deputy repeats it with more room. */
    deputy_buffer *outputs;
    /* Only a standby meets an output whose shape is open and whose data is NULL. It calls this when
     * it knows the shape, and the output is filled in. */
    deputy_status (*allocate)(struct deputy_call *call, uint32_t output, const deputy_shape *shape);
    void *owner;       /* Belongs to `allocate`. */
    int64_t device_ns; /* Set it if the device has its own clock: how long the run took there. */

    /* The rest came with version 2, and a backend must not read them itself: an older backend that
     * builds on it may hand it a call that ends here. deputy_core's `find_host_run` is safe. */

    /* In an ONNX Runtime host's own process, the call's OrtRunOptions; else NULL. */
    const void *host_run;
    /* NULL, or a flag that the application may set to give up the call. */
    const volatile bool *cancelled;
} deputy_call;

typedef struct deputy_readings {
    double temperature_c; /* Both arrive as NaN; leave what the device cannot tell. */
    double power_mw;
} deputy_readings;

/* ---- What Deputy offers a backend ----------------------------------------------------------- */

/* Where a buffer lies in a memfd or a dma-buf, for a driver that can import one. */
typedef struct deputy_shared {
    uint64_t id;    /* Of the memory: never 0, and never reused in the process. */
    int descriptor; /* Borrowed for the call. */
    size_t size;    /* How much of the descriptor, from its start, may be mapped. */
    size_t offset;  /* Of the buffer. */
} deputy_shared;

#define DEPUTY_NO_GROUP (-1)

/* The nodes that Deputy never parts, such as a QDQ model's op and the QuantizeLinear after it. */
typedef struct deputy_groups {
    uint32_t count; /* Groups are numbered in dependency order. */
    /* For each node, its group, or DEPUTY_NO_GROUP if it is copied into each part that reads it. */
    const int32_t *group_of;
} deputy_groups;

/* Where a constant lies, for a model that is written without it. */
typedef struct deputy_location {
    const char *file; /* NULL for a constant that is written into the model. */
    uint64_t offset;
} deputy_location;

#define DEPUTY_KEY_SIZE 33 /* 32 hexadecimal digits and a NUL. */

typedef struct deputy_builder deputy_builder;

struct deputy_backend_table;

typedef struct deputy_core {
    uint32_t version;
    /* Sets this thread's message and returns `status`. `message` may be among the arguments. */
    deputy_status (*fail)(deputy_status status, const char *format, ...) DEPUTY_PRINTF(2, 3);
    const char *(*message)(void);
    void (*log)(deputy_log_level level, const char *format, ...) DEPUTY_PRINTF(2, 3);

    /* Any graph as a model in its own format, 64-byte aligned. The caller frees it with free().
     * The model's nodes, inputs and outputs are in the graph's order. In ONNX, node i is named
     * "n<i>"; in both formats tensor i is named "t<i>". An ONNX graph is named "slice_" and its
     * `graph_key`, with which a TFLite model's description ends too. */
    deputy_status (*write_model)(const deputy_graph *graph, void **out_model, size_t *out_bytes);
    /* The process's private folder, for engines that want paths. Deputy removes it, even after a
     * crash. A worker runs in it. Other instances may share it, so choose names with mkstemp or
     * mkdtemp. */
    deputy_status (*scratch_folder)(const char **out_path);
    /* Nodes [first, first + count) as a graph of their own, with the constants that they need. */
    deputy_status (*open_part)(const deputy_graph *graph, uint32_t first, uint32_t count,
                               const deputy_graph **out_part);
    void (*close_part)(const deputy_graph *part); /* NULL is allowed. */

    /* Opens, for good, the library `named` if that is not NULL; else `in_python`, a glob such as
     * "openvino/libs/libopenvino_c.so*" in Deputy's Python environment; else `soname` from the
     * loader's path. Either may be NULL. The message of a failure ends with `fix`. If that reads
     * "pip install ..., or ...", its first part is replaced where Deputy was not installed by pip.
     */
    deputy_status (*open_library)(const char *named, const char *in_python, const char *soname,
                                  const char *fix, void **out_handle);
    /* The path of something installed with Deputy, such as "devices/generic.json". */
    deputy_status (*installed_path)(const char *name, char *out_path, size_t size);
    /* Another kind's table, for a backend that builds on it. */
    deputy_status (*find_backend)(const char *kind, const struct deputy_backend_table **out_table);

    const deputy_attribute *(*attribute)(const deputy_node *node, const char *name); /* Or NULL. */
    const char *(*type_name)(deputy_type type);
    size_t (*bytes_of)(deputy_type type, const deputy_shape *shape); /* 0 while it is open. */
    /* For a buffer of the current call. False if it is plain memory. */
    bool (*find_shared)(const deputy_buffer *buffer, deputy_shared *out);

    /* The rest came with version 2. */

    /* What a node of any graph means, for the shapes that its tensors have now. */
    deputy_op_info (*describe)(const deputy_graph *graph, const deputy_node *node);
    const char *(*kind_name)(deputy_op_kind kind); /* "depthwise_conv" */

    /* The groups, and every graph made below, borrow from the graph that they were made from. */
    deputy_status (*open_groups)(const deputy_graph *graph, const deputy_groups **out_groups);
    /* Groups [first, first + count) as a graph, which `close_part` frees. `out_origins` has each of
     * its tensors' positions in the whole graph, and lasts as long as the part. */
    deputy_status (*cut_groups)(const deputy_groups *groups, uint32_t first, uint32_t count,
                                const deputy_graph **out_part, const int32_t **out_origins);
    void (*close_groups)(const deputy_groups *groups); /* NULL is allowed. */

    /* Starts a graph with the tensors, inputs and outputs of `graph`, and with no node. */
    deputy_status (*open_builder)(const deputy_graph *graph, deputy_builder **out_builder);
    /* Both copy all that they are given, and leave any failure for `finish_builder` to report.
     * `add_tensor` gives the new position. Nodes must come in dependency order. */
    int32_t (*add_tensor)(deputy_builder *builder, const deputy_tensor *tensor);
    void (*add_node)(deputy_builder *builder, const deputy_node *node);
    /* Frees the builder, even if it fails. It drops the tensors that nothing uses, and works out
     * each node's flags, `shape_inputs` and `macs`. `close_part` frees the graph. */
    deputy_status (*finish_builder)(deputy_builder *builder, const deputy_graph **out_graph);

    /* The call's `host_run` if Deputy made this call to `run`, and NULL for any other call. */
    const void *(*find_host_run)(const deputy_call *call);

    /* As write_model, for an engine that can read weights in place. `locations` has an item for
     * each tensor, and the constants that have a file there are left out. ONNX names them as
     * external data. TFLite has no such thing: their buffers have the right lengths but not the
     * values, so the engine must be pointed at those before it reads them. */
    deputy_status (*write_light_model)(const deputy_graph *graph, const deputy_location *locations,
                                       void **out_model, size_t *out_bytes);
    /* An item for each tensor. A constant on a disk has its file's absolute path, or "" if that has
     * no name; others may be secret. One call of free() frees the items and the paths. */
    deputy_status (*locate_weights)(const deputy_graph *graph, deputy_location **out_locations);
    /* Calls `work`, in which an engine reads the graph's weights through once, from its own
     * mappings of their files. Pages that it has read are meanwhile handed back to the system. Only
     * for a worker, and no such mapping may be removed until `work` returns. */
    deputy_status (*stream_weights)(const deputy_graph *graph, deputy_status (*work)(void *user),
                                    void *user);

    /* A name for all that the graph computes, weights included, for a vendor's own cache. */
    void (*graph_key)(const deputy_graph *graph, char out[DEPUTY_KEY_SIZE]);
} deputy_core;

typedef struct deputy_option {
    const char *key;
    const char *value;
} deputy_option;

typedef struct deputy_open_arguments {
    const deputy_core *core;      /* Valid for good, like every pointer inside it. */
    const char *name;             /* NAME in NAME=KIND:ARGUMENT. */
    const char *argument;         /* "" if there is none. */
    const deputy_option *options; /* The user's NAME.KEY options, without "NAME.". */
    uint32_t option_count;
    uint32_t formats;           /* 1 << deputy_format: those that this instance will be shown. */
    const char *litert_library; /* These two options, or NULL. */
    const char *onnxruntime_library;
    const void *host_api; /* In an ONNX Runtime host's own process, its OrtApiBase; else NULL. */
    bool serving;         /* It will answer the application's calls, rather than the tuner's. */
    const char *manifest; /* The path of KIND.json, if that is what defines the kind; else NULL. */

    /* The rest came with version 2. */

    bool in_worker; /* The process is the backend's own, and not the application's. */
} deputy_open_arguments;

/* ---- The table ------------------------------------------------------------------------------ */

typedef struct deputy_backend_table {
    uint32_t version;    /* DEPUTY_BACKEND_VERSION */
    const char *kind;    /* The library's file name is this, plus ".so". */
    const char *aliases; /* Comma-separated, or NULL. */
    const char *summary; /* One line for `deputy backends`. */
    int32_t priority;    /* Among default backends, the highest comes first. */
    /* Comma-separated arguments to try when the user names no backend, "" for one try without an
     * argument, or NULL to be used only when named. Whatever opens as a real device is used. */
    const char *default_arguments;

    /* Vendor libraries are loaded here and no earlier. */
    deputy_status (*open)(const deputy_open_arguments *arguments, void **out_backend);
    void (*close)(void *backend);
    deputy_status (*capabilities)(void *backend, deputy_capabilities *out);
    /* One verdict for each node. They arrive as DEPUTY_SUPPORT_NO. */
    deputy_status (*accept)(void *backend, const deputy_slice *slice, deputy_verdict *out);
    /* Must fail rather than quietly leave a node to a CPU fallback of the engine's own. */
    deputy_status (*compile)(void *backend, const deputy_slice *slice, void **out_compiled);
    deputy_status (*run)(void *compiled, deputy_call *call);
    void (*release)(void *compiled);

    /* The rest are optional, and announced by the capabilities' features. */

    /* The caller frees the blob with free(). Deputy checksums it, so `load` gets the same bytes. */
    deputy_status (*save)(void *compiled, void **out_blob, size_t *out_bytes);
    deputy_status (*load)(void *backend, const deputy_slice *slice, const void *blob, size_t bytes,
                          void **out_compiled);
    /* Runs the slice with the engine's profiler on. A node fused into another keeps 0.
     * DEPUTY_UNSUPPORTED declines this slice, and Deputy times its pieces instead. */
    deputy_status (*node_times)(void *backend, const deputy_slice *slice, deputy_call *call,
                                int64_t *out_ns);
    /* `out_slice` includes the launch and the transfers; `out_nodes`, one for each node, do not. */
    deputy_status (*estimate)(void *backend, const deputy_slice *slice, deputy_cost *out_slice,
                              deputy_cost *out_nodes);
    deputy_status (*sense)(void *backend, deputy_readings *out);
    /* For a CPU engine, which must have it: sets each output's shape for the call's inputs. Their
     * data is NULL where the host asks before a call; the outputs' data is always NULL. */
    deputy_status (*shapes)(void *compiled, deputy_call *call);
} deputy_backend_table;

/* The one exported function. It must be cheap, and load nothing. */
DEPUTY_EXPORT const deputy_backend_table *deputy_backend(void);

#ifdef __cplusplus
}
#endif

#endif
