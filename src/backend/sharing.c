/* A device that one process can open has one of two habits. On PCIe, a second process is refused.
 * On USB, the second takes the device, and the first aborts. */
#include "backend/sharing.h"

#include "backend/registry.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/words.h"
#include "journal/log.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

struct sharing {
    hash key;
    sharing *next;
    atomic_bool is_exclusive;
    atomic_bool is_shareable; /* A worker has run a slice after another had opened the device. */
    atomic_int holders;
    atomic_uint events;           /* Beginnings and ends of openings. */
    _Atomic int64_t latest_began; /* When the latest opening that succeeded began. */
};

static sharing *_Atomic devices;

static sharing *find_or_add(hash key)
{
    for (sharing *added = NULL;;) {
        sharing *first = devices, *found = first;
        while (found && !hash_equal(found->key, key))
            found = found->next;
        if (found) {
            free(added);
            return found;
        }
        if (!added && !(added = calloc(1, sizeof *added)))
            return NULL;
        added->key = key;
        added->next = first;
        if (atomic_compare_exchange_strong(&devices, &first, added))
            return added;
    }
}

static deputy_status find(const backend_spec *spec, pool *p, sharing **out)
{
    bool is_exclusive = false;
    hash key = hash_text(HASH_START, registry_read_exclusive(spec->kind, p, &is_exclusive));
    /* A forked child's workers are not its parent's. */
    key = hash_int(hash_text(key, spec->argument), system_fork_count());
    for (const deputy_option *o = spec->options; o < spec->options + spec->option_count; o++) {
        if (!words_equal(o->key, EXCLUSIVE_KEY)) {
            key = hash_text(hash_text(key, o->key), o->value);
            continue;
        }
        int choice = 0;
        TRY(status_context(words_choose(p, "false|true|no|yes|off|on|0|1", o->value, &choice),
                           "%s." EXCLUSIVE_KEY, spec->name ? spec->name : spec->kind));
        is_exclusive = choice % 2;
        if (!is_exclusive)
            return DEPUTY_OK;
    }
    if (p->failed || !(*out = find_or_add(key)))
        return fail_memory();
    if (is_exclusive)
        (*out)->is_exclusive = true;
    return DEPUTY_OK;
}

deputy_status sharing_find(const backend_spec *spec, sharing **out)
{
    *out = NULL;
    pool p = {0};
    deputy_status status = find(spec, &p, out);
    pool_free(&p);
    return status;
}

bool sharing_is_exclusive(const sharing *device)
{
    return device && device->is_exclusive;
}

static void suspect(const sharing_user *user, const char *evidence)
{
    if (!user->device->is_shareable && !atomic_exchange(&user->device->is_exclusive, true))
        log_line(DEPUTY_LOG_WARNING,
                 "%s: %s, so one worker now does all its work; set %s." EXCLUSIVE_KEY
                 " to true to start that way, or to false if that is wrong",
                 user->name, evidence, user->name);
}

void sharing_let_go(sharing_user *user)
{
    if (user->holds)
        user->device->holders--;
    user->holds = false;
}

void sharing_begin_open(sharing_user *user)
{
    if (!user->device)
        return;
    sharing_let_go(user);
    user->had_rival = user->device->holders > 0;
    user->began_at = clock_now();
    user->device->events++;
}

void sharing_end_open(sharing_user *user, const deputy_capabilities *about, bool was_refused)
{
    sharing *device = user->device;
    if (!device)
        return;
    user->events = ++device->events;
    user->opened_at = clock_now();
    if (about) {
        user->holds =
            about->timing == DEPUTY_TIMING_MEASURED && about->device_kind != DEPUTY_DEVICE_CPU;
        device->holders += user->holds;
        device->latest_began = user->began_at;
    } else if (was_refused && (user->had_rival || device->holders > 0)) {
        suspect(user, "a second worker cannot open the device");
    }
}

void sharing_begin_call(sharing_user *user)
{
    user->had_rival = user->holds && user->device->latest_began > user->opened_at;
}

void sharing_end_call(sharing_user *user, bool was_run, deputy_status status)
{
    if (was_run && status == DEPUTY_OK && user->had_rival)
        user->device->is_shareable = true;
    if (status == DEPUTY_CRASHED && user->holds && user->events != user->device->events)
        suspect(user, "its worker crashed once another had opened the device");
}
