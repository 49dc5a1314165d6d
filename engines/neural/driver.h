/* A library that builds graphs op by op, and its devices. Two families of API share the files of
 * this folder: NNAPI with Neuron, in nnapi/, and OpenHarmony's, in backends/hiai. */
#ifndef DEPUTY_NEURAL_DRIVER_H
#define DEPUTY_NEURAL_DRIVER_H

#include <deputy/backend.h>
#include <private/macros.h>

#define NN_MAX_DEVICES 16

enum { MODE_RELAXED, MODE_FLOAT };

/* What a library is called, and what it calls things. All lists end with NULL. */
typedef struct nn_names {
    const char *prefix;            /* Of its functions. */
    const char *const *libraries;  /* In the order of search. */
    const char *const *results;    /* By code. */
    const char *no_memory, *reset; /* The two results that are more than a failure. */
    const char *fix;               /* For a library that is missing or too old. */
} nn_names;

typedef struct nn_device_facts {
    const char *name;
    deputy_device_kind kind;
    const char *version; /* Or NULL. */
    bool stands_alone;   /* Unless the user names devices, no other kind is used beside it. */
    bool is_unfit;       /* It is used only if the user names it. */
} nn_device_facts;

/* It is the first member of a backend's state, so the table's functions below can take that. */
typedef struct nn_driver {
    const deputy_core *core;
    const struct nn_family *family;
    const nn_names *names;
    void *library;
    char library_name[256];
    char version[128];

    uint32_t used[NN_MAX_DEVICES]; /* The devices in use, as positions in the library's list. */
    uint32_t device_count;
    deputy_device_kind device_kind;
    char device_names[128];
    char listing[900]; /* Of every device, as the items of a JSON array. */
} nn_driver;

/* A function of the library, and the member of a table that gets it. */
typedef struct nn_function {
    const char *name;
    size_t offset;
} nn_function;

/* `named` is the user's choice, or NULL. */
deputy_status driver_open_library(nn_driver *d, const char *named);
/* The library's function of this name, after the prefix; or NULL. */
void *driver_symbol(const nn_driver *d, const char *name);
/* Likewise, but its absence is a failure that names the version and the fix. */
deputy_status driver_require(const nn_driver *d, const char *name, void *out_function);
deputy_status driver_require_all(const nn_driver *d, const nn_function *functions, size_t count,
                                 void *out_table);

const char *driver_result_name(const nn_driver *d, int result);
/* Turns a function's result into a status and a message. */
deputy_status driver_check(const nn_driver *d, int result, const char *what);

/* The position of the option's value among `choices`, which end with NULL. */
deputy_status driver_read_choice(const deputy_open_arguments *arguments,
                                 const deputy_option *option, const char *const *choices,
                                 int32_t *out);

/* Uses the devices in `names`, which have "+" between them. Without names it uses up to `most`
 * NPUs, or else GPUs, and never a CPU: that would be a fallback unseen. */
deputy_status driver_choose_devices(nn_driver *d, const nn_device_facts *all, uint32_t count,
                                    const char *names, uint32_t most);

/* These two are functions of a backend's table. */
void driver_close(void *backend);
deputy_status driver_capabilities(void *backend, deputy_capabilities *out);

#endif
