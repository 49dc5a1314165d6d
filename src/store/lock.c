/* The lock that lets one tuner at a time use a device. The kernel drops it when its holder dies. */
#include "store/folder.h"

#include "base/clock.h"
#include "base/text.h"
#include "os/file.h"
#include "os/system_ipc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LOCKS 64
#define RETRY_NS (10 * MILLISECOND)

/* Listed so that a forked child can close them: it would keep a dead parent's locks alive. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool used;
    int descriptor;
} locks[MAX_LOCKS];

static void lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

static void close_in_child(void)
{
    for (int i = 0; i < MAX_LOCKS; i++)
        if (locks[i].used)
            system_close(&locks[i].descriptor);
    unlock_list();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, close_in_child);
}

static int open_lock(const store *s, const char *device)
{
    char digits[HASH_TEXT_SIZE];
    char path[PATH_MAX];
    hash_format(hash_text(HASH_START, device), digits);
    text_format(path, sizeof path, "%s/%s.lock", s->folder, digits);
    int flags = O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    lock_list();
    int lock = 0;
    while (lock < MAX_LOCKS && locks[lock].used)
        lock++;
    if (lock < MAX_LOCKS) {
        locks[lock].descriptor = open(path, flags, S_IRUSR | S_IWUSR);
        locks[lock].used = locks[lock].descriptor >= 0;
    }
    bool opened = lock < MAX_LOCKS && locks[lock].used;
    unlock_list();
    return opened ? lock : -1;
}

int store_lock(store *s, const char *device, int64_t deadline, const atomic_bool *cancelled)
{
    if (!s || file_make_folders(s->folder, S_IRWXU) != DEPUTY_OK)
        return -1;
    int lock = open_lock(s, device);
    while (lock >= 0 && flock(locks[lock].descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || clock_now() >= deadline || (cancelled && *cancelled)) {
            store_unlock(lock);
            return -1;
        }
        clock_sleep(RETRY_NS);
    }
    return lock;
}

void store_unlock(int lock)
{
    if (lock < 0)
        return;
    lock_list();
    system_close(&locks[lock].descriptor);
    locks[lock].used = false;
    unlock_list();
}
