/* The cpu backend has one engine for each format, and an instance serves one format. */
#ifndef DEPUTY_CPU_CPU_H
#define DEPUTY_CPU_CPU_H

#include <deputy/backend.h>

/* With this argument an engine uses its plainest kernels, and names them as its device. It then
 * stands in for a device that can only be estimated. */
#define CPU_REFERENCE "reference"

/* Each is a backend table of its own, of which only the functions count: open, close, capabilities,
 * accept, compile, run, release and shapes, and node_times if its capabilities announce that. */
extern const deputy_backend_table cpu_tflite;
extern const deputy_backend_table cpu_onnx;

#endif
