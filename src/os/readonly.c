#include "os/readonly.h"

#include "base/text.h"
#include "os/system.h"
#include "os/system_ipc.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

typedef struct entry {
    readonly memory; /* This comes first, so that its address is the entry's. */
    int descriptor;  /* It is -1 for a file that has a name. */
    atomic_bool is_on_disk;
    struct stat file;
    struct entry *next;
    char path[]; /* It is empty unless the file is watched for changes. */
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;

static void lock_list(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, unlock_list);
}

static deputy_status add_entry(int descriptor, const char *path, bool keeps, readonly **out)
{
    *out = NULL;
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return fail_errno("cannot map a file");
    void *data = NULL;
    size_t bytes = (size_t)file.st_size;
    TRY(system_map(descriptor, 0, bytes, false, &data));
    entry *e = malloc(sizeof *e + strlen(path) + 1);
    if (!e) {
        system_unmap(data, bytes);
        return fail_memory();
    }
    *e = (entry){.memory = {data, bytes}, .descriptor = keeps ? descriptor : -1, .file = file};
    memcpy(e->path, path, strlen(path) + 1);
    lock_list();
    e->next = entries;
    entries = e;
    unlock_list();
    *out = &e->memory;
    return DEPUTY_OK;
}

deputy_status readonly_map_file(int descriptor, const char *path, readonly **out)
{
    return add_entry(descriptor, path ? path : "", false, out);
}

deputy_status readonly_seal(int descriptor, readonly **out)
{
    *out = NULL;
    deputy_status status = system_seal_memory(descriptor, true);
    if (status == DEPUTY_OK)
        status = add_entry(descriptor, "", true, out);
    if (status != DEPUTY_OK)
        close(descriptor);
    return status;
}

void readonly_free(readonly *memory)
{
    if (!memory)
        return;
    entry *e = (entry *)memory;
    lock_list();
    entry **place = &entries;
    while (*place != e)
        place = &(*place)->next;
    *place = e->next;
    unlock_list();
    system_unmap((void *)memory->data, memory->bytes);
    system_close(&e->descriptor);
    free(e);
}

/* The entry lasts as long as the caller may use `data`. */
static entry *find_entry(const void *data)
{
    lock_list();
    entry *e = entries;
    while (e && (uintptr_t)data - (uintptr_t)e->memory.data >= e->memory.bytes)
        e = e->next;
    unlock_list();
    return e;
}

/* Gives a descriptor that can only read, as workers get it, or -1. */
static int write_nameless_file(const readonly *memory, const char *folder)
{
    int writable = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR);
    struct statfs disk;
    bool is_written = writable >= 0 && fstatfs(writable, &disk) == 0 &&
                      disk.f_type != TMPFS_MAGIC &&
                      (double)disk.f_bavail * (double)disk.f_bsize > 4.0 * (double)memory->bytes &&
                      system_write_quietly(writable, memory->data, memory->bytes);
    char path[32];
    int readable = is_written ? open(text_format(path, sizeof path, "/proc/self/fd/%d", writable),
                                     O_RDONLY | O_CLOEXEC)
                              : -1;
    system_close(&writable);
    return readable;
}

void readonly_move_to_disk(const void *data, size_t least_bytes, const char *folder)
{
    entry *e = find_entry(data);
    if (!e || e->descriptor < 0 || e->memory.bytes < least_bytes)
        return;
    void *start = (void *)e->memory.data;
    if (atomic_exchange(&e->is_on_disk, true)) {
        madvise(start, e->memory.bytes, MADV_DONTNEED);
        return;
    }
    int file = write_nameless_file(&e->memory, folder);
    /* A fixed mapping that fails may leave a hole, so the file is first mapped elsewhere. */
    void *moved =
        file < 0 ? MAP_FAILED : mmap(NULL, e->memory.bytes, PROT_READ, MAP_SHARED, file, 0);
    bool has_moved = moved != MAP_FAILED && mremap(moved, e->memory.bytes, e->memory.bytes,
                                                   MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
    if (has_moved)
        dup3(file, e->descriptor, O_CLOEXEC);
    else if (moved != MAP_FAILED)
        munmap(moved, e->memory.bytes);
    e->is_on_disk = has_moved;
    system_close(&file);
}

/* A file that has been removed or replaced lives on in its mapping, unchanged. */
deputy_status readonly_check(const void *data)
{
    const entry *e = find_entry(data);
    struct stat now;
    if (!e || !e->path[0] || stat(e->path, &now) != 0 || now.st_ino != e->file.st_ino)
        return DEPUTY_OK;
    if (now.st_size == e->file.st_size && now.st_mtim.tv_sec == e->file.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == e->file.st_mtim.tv_nsec)
        return DEPUTY_OK;
    return fail(DEPUTY_UNSUPPORTED,
                "%s has been written to since the model was loaded; load the model again", e->path);
}

bool readonly_open_origin(const system_mappings *list, const void *data, size_t bytes,
                          readonly_origin *out)
{
    const system_mapping *m = system_mapping_of(list, data, bytes);
    if (!m || !m->is_shared || m->is_writable)
        return false;
    const entry *e = find_entry(data);
    int descriptor = e && e->descriptor >= 0
                         ? fcntl(e->descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                         : system_open_mapped_file(m);
    *out = (readonly_origin){m->start, m->end, m->offset, descriptor};
    return descriptor >= 0;
}
