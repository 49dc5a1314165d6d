/* All that differs between Linux and Android. The folders linux/ and android/ each define the whole
 * of it, and a build has one of the two. Safe from any thread. */
#ifndef DEPUTY_OS_PLATFORM_H
#define DEPUTY_OS_PLATFORM_H

#include "base/hash.h"
#include "base/pool.h"
#include "base/status.h"

#include <limits.h>

struct dirent;

typedef struct platform_traits {
    const char *plug_in_prefix; /* A plug-in's file is this, its kind and ".so". */
    const char *when_lost;      /* What to tell a user if Deputy's own files are not found. */
    bool has_keepers;           /* Without them, the application looks after each worker itself. */
    unsigned most_workers;      /* At one time, in one application. */
} platform_traits;

extern const platform_traits platform;

/* ---- The C library. The command line has these too. ---- */

/* getenv, but NULL in a program that has more rights than its user. */
const char *platform_getenv(const char *name);
/* For scandir: "2.png" comes before "10.png". The order is the same on every platform. */
int platform_compare_names(const struct dirent **a, const struct dirent **b);
/* Where a line goes while the application has no callback. */
void platform_log(deputy_log_level level, const char *label, const char *text);
/* Gives the heap's free pages back to the system. */
void platform_trim_heap(void);

/* ---- Deputy's own files ---- */

/* From the folder of the running library or program, finds the one that the rest starts from. */
bool platform_find_installation(const char *near, char out[PATH_MAX]);
/* The path for a name such as "devices/generic.json", whether or not there is such a file. */
MUST_CHECK deputy_status platform_locate(const char *installation, const char *name,
                                         char out[PATH_MAX]);
/* The environment in which `program`, the worker, starts. NULL if the pool has failed. */
char **platform_worker_environment(pool *p, const char *program);

/* ---- Other people's libraries ---- */

/* This platform's name for the library that Linux knows as `soname`. Returns `out`. */
char *platform_soname(const char *soname, char out[PATH_MAX]);
/* Whether a library that would match this glob on Linux is in one of the platform's own places. */
bool platform_has_library(const char *installation, const char *wanted);
/* Loads a library for good, apart from the image of it that is loaded already. */
MUST_CHECK deputy_status platform_load_again(const char *path, void **out_handle);

/* ---- Folders to write in ---- */

const char *platform_cache_folder(pool *p);  /* NULL if there is none. */
const char *platform_temporary_folder(void); /* Absolute, and at most this long. */
#define MOST_TEMPORARY_BYTES 447

/* ---- The device ---- */

/* Calls `add` with each of the names that only this platform has for the board and its chip. */
void platform_device_names(void (*add)(char *names, const char *name), char *names);
/* Tells this device from others, for rollouts. "" if nothing does. */
const char *platform_device_id(pool *p);
/* Adds what changes when the system, and so perhaps a driver, is updated. */
hash platform_stamp(hash h);
/* As deputy_push_thermal_headroom takes it, or NaN. */
double platform_thermal_headroom(void);

/* ---- Buffers that the platform shares without a descriptor: Android's AHardwareBuffer ---- */

typedef struct AHardwareBuffer hardware_buffer;

/* Takes a reference, and keeps the buffer mapped until platform_buffer_release. It must have
 * DEPUTY_BUFFER_PADDING more than `bytes`. With `may_write`, it is writable if it allows that. */
MUST_CHECK deputy_status platform_buffer_hold(hardware_buffer *buffer, size_t bytes, bool may_write,
                                              void **out_data);
void platform_buffer_release(hardware_buffer *buffer);
/* A descriptor, which the caller closes, from which any process can take the buffer once. */
MUST_CHECK deputy_status platform_buffer_pack(hardware_buffer *buffer, int *out_descriptor);
/* Takes that buffer, and holds it. The descriptor stays open. */
MUST_CHECK deputy_status platform_buffer_unpack(int descriptor, size_t bytes, bool may_write,
                                                hardware_buffer **out_buffer, void **out_data);

#endif
