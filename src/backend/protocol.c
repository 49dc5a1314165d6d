#include "backend/protocol.h"

#include "os/system_ipc.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>

void protocol_ring_write(ring *r, const char *text, size_t length)
{
    unsigned position = r->written;
    for (size_t i = 0; i < length; i++)
        r->text[position++ % sizeof r->text] = text[i];
    r->written = position;
}

bool protocol_ring_read_line(const ring *r, unsigned *position, bool to_the_end, char *out,
                             size_t size)
{
    unsigned end = r->written;
    if (end - *position > sizeof r->text)
        *position = end - (unsigned)sizeof r->text;
    size_t used = 0;
    bool whole = false;
    unsigned at = *position;
    while (at != end && !whole) {
        char c = r->text[at++ % sizeof r->text];
        whole = c == '\n';
        if (c && !whole && used + 1 < size)
            out[used++] = c;
    }
    out[used] = '\0';
    if (!whole && !(to_the_end && at != *position))
        return false;
    *position = at;
    return true;
}

void protocol_close_descriptors(descriptor_list *list)
{
    while (list->count > 0)
        system_close(&list->items[--list->count]);
}

typedef struct envelope {
    struct msghdr header;
    struct iovec body;
    char byte;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} envelope;

static void prepare(envelope *e)
{
    memset(e, 0, sizeof *e);
    e->body = (struct iovec){&e->byte, 1};
    e->header.msg_iov = &e->body;
    e->header.msg_iovlen = 1;
    e->header.msg_control = e->control;
    e->header.msg_controllen = sizeof e->control;
}

bool protocol_send_descriptor(int socket, int descriptor)
{
    envelope e;
    prepare(&e);
    struct cmsghdr *rights = (struct cmsghdr *)e.control;
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    return sendmsg(socket, &e.header, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

int protocol_receive_descriptor(int socket)
{
    envelope e;
    prepare(&e);
    if (recvmsg(socket, &e.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) < 0)
        return -1;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&e.header);
    int descriptor = -1;
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    else
        errno = EMFILE; /* The kernel drops a descriptor for which there is no room. */
    return descriptor;
}
