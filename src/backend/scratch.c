#include "backend/scratch.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/platform.h"
#include "os/system_ipc.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PREFIX "deputy-scratch-"
#define AS_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define LEAST_ROOM_BYTES 65536
#define GRACE_SECONDS 60 /* Covers the moment between making a folder and locking it. */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char own_path[SCRATCH_PATH_SIZE];
static bool assigned, entered;
static int held = -1; /* The folder, locked for as long as this process lives. */

_Static_assert(MOST_TEMPORARY_BYTES + 64 < SCRATCH_PATH_SIZE, "a folder's name must fit too");

void scratch_choose(char out[SCRATCH_PATH_SIZE])
{
    static atomic_int serial;
    const void *seed = (const void *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    hash h = hash_bytes(HASH_START, seed, seed ? 16 : 0);
    h = hash_int(hash_int(hash_int(h, getpid()), clock_now()), serial++);
    text_format(out, SCRATCH_PATH_SIZE, "%s/" PREFIX "%016llx", platform_temporary_folder(),
                (unsigned long long)h.low);
}

void scratch_assign(const char *path)
{
    text_format(own_path, sizeof own_path, "%s", path);
    assigned = true;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place)
{
    (void)about, (void)type, (void)place;
    remove(path);
    return 0;
}

void scratch_remove(const char *path)
{
    struct stat about;
    if (lstat(path, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid())
        nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* What is left when an application and its workers are all killed at once. */
static void remove_abandoned(void)
{
    DIR *folder = opendir(platform_temporary_folder());
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char path[2 * SCRATCH_PATH_SIZE];
        text_format(path, sizeof path, "%s/%s", platform_temporary_folder(), entry->d_name);
        int descriptor = open(path, AS_FOLDER);
        struct stat about;
        if (descriptor >= 0 && fstat(descriptor, &about) == 0 &&
            about.st_mtime < time(NULL) - GRACE_SECONDS &&
            flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            scratch_remove(path);
        system_close(&descriptor);
    }
    closedir(folder);
}

static deputy_status make_folder(void)
{
    if (!assigned)
        scratch_choose(own_path);
    if (mkdir(own_path, S_IRWXU) != 0)
        return fail_errno("cannot make %s (set TMPDIR to a folder that can be written)", own_path);
    held = system_move_descriptor(open(own_path, AS_FOLDER), STDERR_FILENO + 1);
    if (held < 0) {
        deputy_status status = fail_errno("cannot open %s", own_path);
        rmdir(own_path);
        return status;
    }
    flock(held, LOCK_SH);
    if (entered && fchdir(held) != 0)
        return fail_errno("cannot enter %s", own_path);
    remove_abandoned();
    return DEPUTY_OK;
}

deputy_status scratch_folder(const char **out_path)
{
    pthread_mutex_lock(&lock);
    if (held >= 0 && access(own_path, F_OK) != 0) /* Cleaners of /tmp spare no old folder. */
        system_close(&held);
    deputy_status status = held < 0 ? make_folder() : DEPUTY_OK;
    if (status == DEPUTY_OK && access(own_path, W_OK) != 0)
        status = fail_errno("cannot write to %s", own_path);
    pthread_mutex_unlock(&lock);
    *out_path = status == DEPUTY_OK ? own_path : NULL;
    /* Whatever errno says, it is the machine that lacks a folder. */
    return status == DEPUTY_OK ? status : DEPUTY_NO_MEMORY;
}

void scratch_enter(void)
{
    const char *path = NULL;
    entered = true;
    /* Many backends need no folder, and those that do will hear why there is none. */
    if (scratch_folder(&path) != DEPUTY_OK && chdir("/") != 0)
        entered = false;
}

bool scratch_holds(const char *path)
{
    pthread_mutex_lock(&lock);
    bool holds = held >= 0 && strstr(path, strrchr(own_path, '/'));
    pthread_mutex_unlock(&lock);
    return holds;
}

bool scratch_is_full(void)
{
    struct statvfs about;
    pthread_mutex_lock(&lock);
    bool is_full = held >= 0 && fstatvfs(held, &about) == 0 && about.f_blocks > 0 &&
                   (uint64_t)about.f_bavail * about.f_frsize < LEAST_ROOM_BYTES;
    pthread_mutex_unlock(&lock);
    return is_full;
}

static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    system_close(&held);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

__attribute__((destructor)) static void remove_at_exit(void)
{
    if (held >= 0 && !assigned)
        scratch_remove(own_path);
}
