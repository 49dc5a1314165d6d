/* What this machine calls itself. */
#ifndef DEPUTY_OS_SYSTEM_DEVICE_H
#define DEPUTY_OS_SYSTEM_DEVICE_H

#define DEVICE_NAMES_SIZE 1024

/* The board's, the chip's and the architecture's names, separated by commas. Returns `out`. */
char *system_device_names(char out[DEVICE_NAMES_SIZE]);

#endif
