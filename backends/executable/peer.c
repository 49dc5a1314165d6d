#include "peer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_REPLY_BYTES (256U << 20)
#define EXIT_TIMEOUT_MS 500

static deputy_status launch(peer *p, const char *path, const char *python, int far_end)
{
    const char *scratch = NULL;
    char helpers[PATH_MAX];
    TRY(core->scratch_folder(&scratch));
    TRY(core->installed_path("python", helpers, sizeof helpers));
    char temporary[PATH_MAX];
    char modules[4 * PATH_MAX];
    const char *before = getenv("PYTHONPATH");
    before = before ? before : "";
    snprintf(temporary, sizeof temporary, "TMPDIR=%s", scratch);
    snprintf(modules, sizeof modules, "PYTHONPATH=%s%s%s", helpers, before[0] ? ":" : "", before);

    char own_python[PATH_MAX];
    program_find_python(core, own_python, sizeof own_python);
    const char *suffix = strrchr(path, '.');
    const char *arguments[] = {python ? python : own_python, path, NULL};
    program_settings settings = {
        .arguments = suffix && strcmp(suffix, ".py") == 0 ? arguments : arguments + 1,
        .environment = (const char *[]){temporary, modules, "PYTHONUNBUFFERED=1",
                                        "PYTHONDONTWRITEBYTECODE=1", NULL},
        .descriptors = (int[]){far_end, p->memory},
        .descriptor_count = 2,
    };
    return program_start(core, &settings, &p->program);
}

deputy_status peer_start(const char *path, const char *python, peer *out)
{
    *out = (peer){.socket = -1};
    out->memory = memfd_create("deputy-tensors", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int ends[2];
    if (out->memory < 0 || fcntl(out->memory, F_ADD_SEALS, F_SEAL_SHRINK) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return core->fail(DEPUTY_NO_MEMORY, "cannot start %s: %s", path, strerror(errno));
    out->socket = ends[0];
    deputy_status status = launch(out, path, python, ends[1]);
    close(ends[1]);
    return status;
}

void peer_stop(peer *p)
{
    char message[1024]; /* It may be stopped because of a failure. */
    snprintf(message, sizeof message, "%s", core->message());
    if (p->socket >= 0)
        close(p->socket);
    program_finish(&p->program, EXIT_TIMEOUT_MS);
    if (p->mapped)
        munmap(p->mapped, p->mapped_bytes);
    if (p->memory >= 0)
        close(p->memory);
    free(p->received);
    core->fail(DEPUTY_OK, "%s", message);
}

deputy_status peer_reserve(peer *p, size_t bytes)
{
    if (bytes <= p->mapped_bytes)
        return DEPUTY_OK;
    void *mapped = ftruncate(p->memory, (off_t)bytes) != 0
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, p->memory, 0);
    if (mapped == MAP_FAILED)
        return core->fail(DEPUTY_NO_MEMORY, "cannot share %zu bytes: %s", bytes, strerror(errno));
    if (p->mapped)
        munmap(p->mapped, p->mapped_bytes);
    p->mapped = mapped;
    p->mapped_bytes = bytes;
    return DEPUTY_OK;
}

static deputy_status fail_ended(peer *p)
{
    if (!p->program.process)
        return core->fail(DEPUTY_CRASHED, "%s has ended", p->program.name);
    program_finish(&p->program, EXIT_TIMEOUT_MS);
    return DEPUTY_CRASHED;
}

/* After this, replies could no longer be matched with requests. */
static deputy_status fail_broken(peer *p, const char *problem)
{
    program_finish(&p->program, 0);
    return core->fail(DEPUTY_CRASHED, "%s broke the protocol: %s", p->program.name, problem);
}

static deputy_status send_line(peer *p, json_t *request)
{
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text)
        return core->fail(DEPUTY_NO_MEMORY, "out of memory");
    size_t bytes = strlen(text) + 1;
    text[bytes - 1] = '\n';
    size_t done = 0;
    while (done < bytes && p->program.process) {
        ssize_t sent = send(p->socket, text + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            break;
        done += sent > 0 ? (size_t)sent : 0;
    }
    free(text);
    return done == bytes ? DEPUTY_OK : fail_ended(p);
}

static deputy_status receive_more(peer *p)
{
    if (p->received_bytes == p->received_room) {
        size_t room = 2 * p->received_room + 4096;
        char *more = room < MAX_REPLY_BYTES ? realloc(p->received, room) : NULL;
        if (!more)
            return fail_broken(p, "a reply does not fit in memory");
        p->received = more;
        p->received_room = room;
    }
    program_await(&p->program, p->socket);
    ssize_t got =
        read(p->socket, p->received + p->received_bytes, p->received_room - p->received_bytes);
    if (got == 0 || (got < 0 && errno != EINTR))
        return fail_ended(p);
    p->received_bytes += got > 0 ? (size_t)got : 0;
    return DEPUTY_OK;
}

static deputy_status receive_line(peer *p, json_t **out)
{
    size_t length = 0;
    do {
        if (length == p->received_bytes)
            TRY(receive_more(p));
    } while (length == p->received_bytes || p->received[length++] != '\n');
    json_error_t error;
    *out = json_loadb(p->received, length, 0, &error);
    p->received_bytes -= length;
    memmove(p->received, p->received + length, p->received_bytes);
    if (json_is_object(*out))
        return DEPUTY_OK;
    return fail_broken(p, *out ? "a reply is not a JSON object" : error.text);
}

deputy_status peer_ask(peer *p, json_t *request, json_t **out_reply)
{
    *out_reply = NULL;
    TRY(send_line(p, request));
    do {
        json_decref(*out_reply);
        *out_reply = NULL;
        TRY(receive_line(p, out_reply));
    } while (wire_read_log(*out_reply));
    return wire_read_error(*out_reply);
}
