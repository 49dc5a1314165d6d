/* Requests to one server, through libcurl. No message ever holds the token. */
#ifndef DEPUTY_REMOTE_HTTP_H
#define DEPUTY_REMOTE_HTTP_H

#include <deputy/backend.h>

typedef struct http http;

typedef struct http_settings {
    const char *url;
    const char *token_file, *ca_file; /* Either may be NULL. */
    long timeout_ms;
} http_settings;

typedef struct http_body {
    char *data;
    size_t bytes;
    size_t json_bytes; /* Any more bytes are tensors' raw data. */
} http_body;

/* Checks the settings and copies them. Connects to nothing. */
deputy_status http_open(const deputy_core *core, const http_settings *settings, http **out);
void http_close(http *h); /* NULL is allowed. */

/* Posts `request` to `url`, or gets it if that is NULL. With any status but 200, a post fails and
 * a get is empty: many a gateway passes on only inference. The reply lasts until the next request.
 */
deputy_status http_send(http *h, const char *url, const http_body *request, size_t max_reply_bytes,
                        http_body *out_reply);

#endif
