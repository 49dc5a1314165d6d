/* Memory figures for deputy bench. */
#ifndef DEPUTY_CLI_PEAK_MEMORY_H
#define DEPUTY_CLI_PEAK_MEMORY_H

#include <stddef.h>

/* The peaks of a process and of its living descendants, added up. It reads every process. */
size_t peak_memory_bytes(int process);

#endif
