#include "backend/keeping.h"

#include "os/system_ipc.h"

#include <fcntl.h>
#include <unistd.h>

#define PIPE_BYTES 65536

static bool open_pipe(int *out_read, int *out_write)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *out_read = system_move_descriptor(ends[0], WORKER_SOCKET + 1);
    *out_write = system_move_descriptor(ends[1], WORKER_SOCKET + 1);
    return *out_read >= 0 && *out_write >= 0;
}

deputy_status keeping_open(keeping *k, int socket)
{
    int far_end = -1;
    bool is_open = open_pipe(&k->chatter, &k->chatter_in) &&
                   fcntl(k->chatter, F_SETFL, O_NONBLOCK) == 0 &&
                   open_pipe(&far_end, &k->lifeline) && protocol_send_descriptor(socket, far_end);
    deputy_status status = is_open ? DEPUTY_OK : fail_errno("cannot make a pipe");
    system_close(&far_end);
    return status;
}

void keeping_close(keeping *k)
{
    system_close(&k->chatter);
    system_close(&k->chatter_in);
    system_close(&k->lifeline);
}

void keeping_take_chatter(const keeping *k, ring *chatter)
{
    char text[sizeof chatter->text];
    ssize_t length = 0;
    for (size_t taken = 0; k->chatter >= 0 && taken < PIPE_BYTES &&
                           (length = read(k->chatter, text, sizeof text)) > 0;
         taken += (size_t)length)
        protocol_ring_write(chatter, text, (size_t)length);
}
