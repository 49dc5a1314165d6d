#include "os/shared_memory.h"

#include "os/mapping_list.h"
#include "os/platform.h"
#include "os/system_ipc.h"

#include <deputy/backend.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct entry {
    listed_mapping listed; /* This comes first, so that its address is the entry's. */
    shared_memory memory;
    size_t mapped_bytes;
    bool imported;
} entry;

static _Atomic uint64_t frees;

/* The addresses stay valid, but nothing that the child writes there reaches its parent. The
 * application's buffers keep their contents; Deputy's own let go of the parent's pages. */
static void detach_in_child(listed_mapping *listed)
{
    entry *e = (entry *)listed;
    shared_memory *m = &e->memory;
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (m->callers ? 0 : MAP_ANONYMOUS);
    (void)mmap(m->data, e->mapped_bytes, PROT_READ | PROT_WRITE, flags,
               m->callers ? m->descriptor : -1, 0);
    system_close(&m->descriptor);
}

static deputy_status open_descriptor(entry *e, int original)
{
    shared_memory *m = &e->memory;
    if (!e->imported) {
        TRY(system_create_memory("deputy-buffers", e->mapped_bytes, &m->descriptor));
        return system_seal_memory(m->descriptor, false);
    }
    m->descriptor = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return m->descriptor >= 0 ? DEPUTY_OK : fail_errno("cannot duplicate descriptor %d", original);
}

static deputy_status map(entry *e, int original)
{
    shared_memory *m = &e->memory;
    if (m->buffer)
        return platform_buffer_hold(m->buffer, m->bytes, true, &m->data);
    TRY(open_descriptor(e, original));
    return system_map(m->descriptor, m->offset, e->mapped_bytes, true, &m->data);
}

static deputy_status add_entry(entry wanted, int original, shared_memory **out)
{
    entry *e = malloc(sizeof *e);
    if (!e)
        return fail_memory();
    *e = wanted;
    shared_memory *m = &e->memory;
    mapping_list_lock();
    deputy_status status = map(e, original);
    if (status == DEPUTY_OK) {
        e->listed = (listed_mapping){MAPPING_SHARED, m->data, m->bytes,
                                     .detach_in_child = e->imported ? NULL : detach_in_child};
        mapping_list_add_locked(&e->listed);
        m->id = e->listed.id;
        *out = m;
    } else {
        system_close(&m->descriptor);
        free(e);
    }
    mapping_list_unlock();
    return status;
}

deputy_status shared_memory_create(size_t bytes, bool callers, shared_memory **out)
{
    *out = NULL;
    if (bytes > SIZE_MAX / 4)
        return fail(DEPUTY_NO_MEMORY, "cannot make %zu bytes of shared memory", bytes);
    entry e = {.memory = {.bytes = bytes, .callers = callers},
               .mapped_bytes = bytes + DEPUTY_BUFFER_PADDING};
    return add_entry(e, -1, out);
}

deputy_status shared_memory_import(int descriptor, size_t offset, size_t bytes, shared_memory **out)
{
    *out = NULL;
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return fail(DEPUTY_INVALID, "descriptor %d is not open", descriptor);
    /* Before Linux 5.3 a dma-buf shows no size, and only mapping it checks the range. */
    size_t size = S_ISREG(about.st_mode) || about.st_size ? (size_t)about.st_size : SIZE_MAX / 4;
    if (bytes == 0 || offset > size || bytes > size - offset)
        return fail(DEPUTY_INVALID, "descriptor %d does not hold %zu bytes at offset %zu",
                    descriptor, bytes, offset);
    entry e = {.memory = {.offset = offset, .bytes = bytes, .callers = true},
               .mapped_bytes = bytes,
               .imported = true};
    deputy_status status = add_entry(e, descriptor, out);
    return status_context(status == DEPUTY_FAILED ? DEPUTY_INVALID : status,
                          "descriptor %d must be a memfd or dma-buf that can be read and written",
                          descriptor);
}

deputy_status shared_memory_import_buffer(struct AHardwareBuffer *buffer, size_t bytes,
                                          shared_memory **out)
{
    *out = NULL;
    entry e = {.memory = {.descriptor = -1, .buffer = buffer, .bytes = bytes, .callers = true},
               .imported = true};
    return add_entry(e, -1, out);
}

void shared_memory_free(shared_memory *memory)
{
    if (!memory)
        return;
    entry *e = (entry *)((char *)memory - offsetof(entry, memory));
    /* An idle worker would keep the pages. The application's may live on in a forked child. */
    if (!memory->callers && memory->descriptor >= 0)
        madvise(memory->data, e->mapped_bytes, MADV_REMOVE);
    mapping_list_lock();
    mapping_list_remove_locked(&e->listed);
    frees++;
    if (memory->buffer)
        platform_buffer_release(memory->buffer);
    else
        system_unmap(memory->data, e->mapped_bytes);
    system_close(&memory->descriptor);
    mapping_list_unlock();
    free(e);
}

const shared_memory *shared_memory_find(const void *data, size_t bytes)
{
    const entry *e = (const entry *)mapping_list_find(MAPPING_SHARED, data, bytes);
    return e ? &e->memory : NULL;
}

uint64_t shared_memory_frees(void)
{
    return frees;
}

bool shared_memory_exists(uint64_t id)
{
    return mapping_list_has(id);
}
