/* For a backend: a graph, written out and loaded in LiteRT. */
#ifndef DEPUTY_LITERT_SLICE_H
#define DEPUTY_LITERT_SLICE_H

#include "litert/litert.h"

/* For capabilities: every type that Deputy has. */
#define LITERT_TYPES (((UINT64_C(2) << DEPUTY_UINT4) - 1) & ~(UINT64_C(1) << DEPUTY_TYPE_OTHER))

/* Finds which nodes the settings' delegate would take, and compiles nothing. The reasons call the
 * delegate `who`. */
deputy_status litert_accept(litert *library, const deputy_graph *graph,
                            const litert_settings *settings, const char *who, deputy_verdict *out);

/* Fails if there is a delegate, and it leaves a node that computes on anything but constants. The
 * graph must outlive the slice. With XNNPACK and no delegate, the built-in kernels take over any
 * shapes that XNNPACK refuses. */
deputy_status litert_compile(litert *library, const deputy_graph *graph,
                             const litert_settings *settings, void **out);
/* Likewise, but the built-in kernels neither correct shapes for XNNPACK nor take over from it. */
deputy_status litert_compile_unaided(litert *library, const deputy_graph *graph,
                                     const litert_settings *settings, void **out);
/* As litert_compile, from a file with the graph's inputs and outputs, as a vendor's compiler makes.
 * It is copied, and the delegate must take all of it. */
deputy_status litert_compile_file(litert *library, const deputy_graph *graph, const void *file,
                                  size_t size, const litert_settings *settings, void **out);
void litert_slice_release(void *compiled); /* NULL is allowed. */

/* Many delegates do their real compiling in the first run, which would miss a run's deadline. This
 * makes that run, on zeros, which may be invalid for the model. */
deputy_status litert_slice_warm_up(void *compiled);

/* These and litert_slice_release go straight into a backend's table. Both follow the shapes of the
 * call's inputs. */
deputy_status litert_slice_shapes(void *compiled, deputy_call *call);
deputy_status litert_slice_run(void *compiled, deputy_call *call);

/* For a library that tells no version: the size and date of the file that holds `symbol`. */
void litert_stamp_library(const void *symbol, char *out, size_t size);

/* Whether the node has inputs, and the model holds them all as constants. */
bool litert_reads_only_constants(const deputy_graph *graph, const deputy_node *node);

#endif
