/* What the command prints. */
#ifndef DEPUTY_CLI_TERMINAL_H
#define DEPUTY_CLI_TERMINAL_H

#include "library.h"

/* A name from a model or a file, made harmless. It lasts until the end of the enclosing block. */
#define SAFE(text) terminal_escaped((char[512]){0}, 512, text)
const char *terminal_escaped(char *out, size_t size, const char *text);

/* A figure, or "-" for NaN. It lasts as long as SAFE's text. */
#define FIGURE(value, unit) terminal_figure((char[32]){0}, 32, value, unit)
const char *terminal_figure(char *out, size_t size, double value, const char *unit);

/* These take the text, which came from the library, or the value. */
void terminal_print_text(char *text);
MUST_CHECK deputy_status terminal_print_json(json_t *value);

/* Fails now, rather than after the work, if a file could not be written. NULL is allowed. */
MUST_CHECK deputy_status terminal_check_writable(const char *path);

/* LiteRT writes some remarks to stderr at any log level. From now on they need log_level=info. */
void terminal_hush_engines(void);

#endif
