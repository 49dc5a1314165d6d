#include "os/readonly.h"

#include "os/system_ipc.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct entry {
    readonly memory; /* This comes first, so that its address is the entry's. */
    int descriptor;  /* A memfd's, or -1. */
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
static const entry *find_entry(const void *data)
{
    lock_list();
    const entry *e = entries;
    while (e && (uintptr_t)data - (uintptr_t)e->memory.data >= e->memory.bytes)
        e = e->next;
    unlock_list();
    return e;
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
