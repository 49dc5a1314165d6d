#include "http.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_TOKEN_BYTES 8192
#define LENGTH_HEADER "Inference-Header-Content-Length:"

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_cleanup) X(easy_perform) X(easy_strerror) X(easy_setopt) X(easy_getinfo) \
    X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) X(url_cleanup) X(free)
// clang-format on

struct http {
    const deputy_core *core;
    struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
        CURL_FUNCTIONS(DECLARE)
    } curl;
    CURL *handle;
    char *token_file;
    char token[MAX_TOKEN_BYTES + 1];
    char error[CURL_ERROR_SIZE];
    http_body reply;
    size_t reply_room, max_reply_bytes;
};

static deputy_status open_curl(http *h)
{
    void *library;
    deputy_status status =
        h->core->open_library(NULL, NULL, "libcurl.so.4", "install libcurl4", &library);
    if (status != DEPUTY_OK)
        return status;
    bool found = true;
#define FIND(name) found &= (*(void **)&h->curl.name = dlsym(library, "curl_" #name)) != NULL;
    CURL_FUNCTIONS(FIND)
    if (!found)
        return h->core->fail(DEPUTY_UNAVAILABLE, "libcurl is too old: install 7.62 or later");
    h->handle = h->curl.easy_init();
    return h->handle ? DEPUTY_OK : h->core->fail(DEPUTY_FAILED, "libcurl cannot start");
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == 127;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static bool has_part(http *h, CURLU *url, CURLUPart part)
{
    char *text = NULL;
    bool has = h->curl.url_get(url, part, &text, 0) == CURLUE_OK;
    h->curl.free(text);
    return has;
}

/* The messages leave the URL out, since what is wrong with it may be a secret. */
static deputy_status check_url(http *h, CURLU *url, const char *text, bool *out_loopback)
{
    bool encrypted = strncasecmp(text, "https://", 8) == 0;
    char *host = NULL;
    if ((!encrypted && strncasecmp(text, "http://", 7) != 0) ||
        h->curl.url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        h->curl.url_get(url, CURLUPART_HOST, &host, 0) != CURLUE_OK)
        return h->core->fail(DEPUTY_INVALID, "it is not an http:// or https:// URL");
    *out_loopback = is_loopback(host);
    h->curl.free(host);
    if (has_part(h, url, CURLUPART_USER) || has_part(h, url, CURLUPART_PASSWORD) ||
        strpbrk(text, "?#"))
        return h->core->fail(DEPUTY_INVALID, "the URL may hold no user, password or query; put "
                                             "a token in remote_token_file");
    if (h->token_file && !encrypted && !*out_loopback)
        return h->core->fail(DEPUTY_INVALID, "a token is not sent in the clear: use https://");
    return DEPUTY_OK;
}

/* Read for every request, so that the token can be rotated. */
static deputy_status read_token(http *h)
{
    if (!h->token_file)
        return DEPUTY_OK;
    FILE *file = fopen(h->token_file, "re");
    /* The path is left out too, in case the token itself was given in its place. */
    if (!file)
        return h->core->fail(DEPUTY_INVALID, "cannot read remote_token_file: %s", strerror(errno));
    size_t length = fread(h->token, 1, MAX_TOKEN_BYTES, file);
    fclose(file);
    bool valid = length < MAX_TOKEN_BYTES;
    while (length && (h->token[length - 1] == '\n' || h->token[length - 1] == '\r'))
        length--;
    h->token[length] = '\0';
    for (size_t i = 0; i < length; i++)
        valid &= h->token[i] > ' ' && h->token[i] <= '~';
    if (valid && length)
        return DEPUTY_OK;
    return h->core->fail(DEPUTY_INVALID,
                         "remote_token_file must hold one word of printable ASCII, under %d bytes",
                         MAX_TOKEN_BYTES);
}

static size_t take_data(const char *data, size_t size, size_t count, void *user)
{
    http *h = user;
    size_t bytes = size * count;
    if (bytes > h->max_reply_bytes - h->reply.bytes)
        return 0;
    if (h->reply.bytes + bytes > h->reply_room) {
        size_t room = 2 * (h->reply.bytes + bytes);
        char *larger = realloc(h->reply.data, room);
        if (!larger)
            return 0;
        h->reply.data = larger;
        h->reply_room = room;
    }
    if (bytes)
        memcpy(h->reply.data + h->reply.bytes, data, bytes);
    h->reply.bytes += bytes;
    return bytes;
}

static size_t take_header(const char *data, size_t size, size_t count, void *user)
{
    http *h = user;
    char line[64] = "";
    size_t bytes = size * count;
    memcpy(line, data, bytes < sizeof line ? bytes : sizeof line - 1);
    if (strncasecmp(line, LENGTH_HEADER, strlen(LENGTH_HEADER)) == 0)
        h->reply.json_bytes = strtoul(line + strlen(LENGTH_HEADER), NULL, 10);
    return bytes;
}

#define SET(option, value) (h->curl.easy_setopt(h->handle, CURLOPT_##option, value) == CURLE_OK)

static deputy_status set_up(http *h, const http_settings *settings)
{
    bool loopback = false;
    CURLU *url = h->curl.url();
    deputy_status status = url ? check_url(h, url, settings->url, &loopback)
                               : h->core->fail(DEPUTY_NO_MEMORY, "out of memory");
    h->curl.url_cleanup(url);
    if (status != DEPUTY_OK)
        return status;
    bool set =
        SET(SSL_VERIFYPEER, 1L) && SET(SSL_VERIFYHOST, 2L) && SET(FOLLOWLOCATION, 0L) &&
        SET(NOSIGNAL, 1L) && SET(TIMEOUT_MS, settings->timeout_ms) && SET(ERRORBUFFER, h->error) &&
        SET(USERAGENT, "deputy/" DEPUTY_VERSION) && SET(WRITEFUNCTION, take_data) &&
        SET(WRITEDATA, h) && SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, h) &&
        (!loopback || SET(NOPROXY, "*")) && (!settings->ca_file || SET(CAINFO, settings->ca_file));
    if (!set)
        return h->core->fail(DEPUTY_UNAVAILABLE, "this libcurl lacks an option that is needed");
    if (settings->ca_file)
        (void)SET(CAPATH, NULL); /* Not every TLS library has a folder to turn off. */
    return read_token(h);
}

deputy_status http_open(const deputy_core *core, const http_settings *settings, http **out)
{
    http *h = calloc(1, sizeof *h);
    if (!h || (settings->token_file && !(h->token_file = strdup(settings->token_file)))) {
        free(h);
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    }
    h->core = core;
    deputy_status status = open_curl(h);
    if (status == DEPUTY_OK)
        status = set_up(h, settings);
    if (status == DEPUTY_OK)
        *out = h;
    else
        http_close(h);
    return status;
}

void http_close(http *h)
{
    if (!h)
        return;
    if (h->handle)
        h->curl.easy_cleanup(h->handle);
    free(h->token_file);
    free(h->reply.data);
    free(h);
}

static bool add_header(http *h, struct curl_slist **headers, const char *line)
{
    struct curl_slist *longer = h->curl.slist_append(*headers, line);
    if (longer)
        *headers = longer;
    return longer != NULL;
}

static bool prepare(http *h, const char *url, const http_body *request, struct curl_slist **headers)
{
    char line[MAX_TOKEN_BYTES + 32];
    snprintf(line, sizeof line, "Authorization: Bearer %s", h->token);
    if (!SET(URL, url) || (h->token_file && !add_header(h, headers, line)))
        return false;
    if (!request)
        return SET(HTTPGET, 1L) && SET(HTTPHEADER, *headers);
    bool raw = request->json_bytes < request->bytes;
    snprintf(line, sizeof line, LENGTH_HEADER " %zu", request->json_bytes);
    return add_header(h, headers, "Expect:") && (!raw || add_header(h, headers, line)) &&
           add_header(h, headers,
                      raw ? "Content-Type: application/octet-stream"
                          : "Content-Type: application/json") &&
           SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->bytes) && SET(POSTFIELDS, request->data) &&
           SET(HTTPHEADER, *headers);
}

/* A server may quote the request, in whole or in part, so its words are not repeated if it has
 * been given a token. */
static deputy_status refusal(http *h, long code)
{
    json_t *reply = h->token_file ? NULL : json_loadb(h->reply.data, h->reply.bytes, 0, NULL);
    const char *why = json_string_value(json_object_get(reply, "error"));
    deputy_status status = h->core->fail(DEPUTY_FAILED, "the server answered HTTP %ld%s%.200s",
                                         code, why ? ": " : "", why ? why : "");
    json_decref(reply);
    return status;
}

static deputy_status failure(http *h, CURLcode result)
{
    if (result == CURLE_WRITE_ERROR)
        return h->core->fail(DEPUTY_FAILED, "the reply is larger than its tensors could be");
    return h->core->fail(DEPUTY_FAILED, "%s",
                         h->error[0] && !strstr(h->error, h->token_file ? h->token : "\n")
                             ? h->error
                             : h->curl.easy_strerror(result));
}

deputy_status http_send(http *h, const char *url, const http_body *request, size_t max_reply_bytes,
                        http_body *out_reply)
{
    deputy_status status = read_token(h);
    if (status != DEPUTY_OK)
        return status;
    h->reply.bytes = 0;
    h->reply.json_bytes = SIZE_MAX;
    h->max_reply_bytes = max_reply_bytes;
    h->error[0] = '\0';
    struct curl_slist *headers = NULL;
    CURLcode result =
        prepare(h, url, request, &headers) ? h->curl.easy_perform(h->handle) : CURLE_OUT_OF_MEMORY;
    (void)SET(HTTPHEADER, NULL);
    h->curl.slist_free_all(headers);
    if (result != CURLE_OK)
        return failure(h, result);
    long code = 0;
    h->curl.easy_getinfo(h->handle, CURLINFO_RESPONSE_CODE, &code);
    if (code != 200 && request)
        return refusal(h, code);
    if (code != 200)
        h->reply.bytes = 0;
    *out_reply = h->reply;
    if (out_reply->json_bytes > out_reply->bytes)
        out_reply->json_bytes = out_reply->bytes;
    return DEPUTY_OK;
}
