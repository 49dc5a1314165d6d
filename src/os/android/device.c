/* What the phone says of itself. An application may not read /sys. */
#include "os/platform.h"

#include "base/clock.h"
#include "os/android/ndk.h"

#include <math.h>
#include <pthread.h>

/* Android may answer NaN to a process that asks more than once a second, and the application may be
 * asking too. A phone's case warms over minutes. */
#define ASKING_PERIOD (5 * SECOND)
#define READING_LASTS (30 * SECOND)

void platform_device_names(void (*add)(char *names, const char *name), char *names)
{
    static const char *const properties[] = {"ro.product.model", "ro.product.device",
                                             "ro.soc.model", "ro.board.platform"};
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        char value[NDK_PROPERTY_SIZE] = "";
        __system_property_get(properties[i], value);
        add(names, value);
    }
    add(names, "Android");
}

/* Every file of a system image has the same date, whatever its version. */
hash platform_stamp(hash h)
{
    static const char *const properties[] = {"ro.build.date.utc", "ro.vendor.build.date.utc",
                                             "ro.build.version.incremental"};
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        char value[NDK_PROPERTY_SIZE] = "";
        __system_property_get(properties[i], value);
        h = hash_text(h, value);
    }
    return h;
}

/* ---- Heat ---- */

static struct {
    pthread_mutex_t lock;
    struct AThermalManager *manager;
    ndk_AThermal_getCurrentThermalStatus *get_status;
    ndk_AThermal_getThermalHeadroom *get_headroom; /* NULL before Android 12. */
    int64_t ask_at, stale_at;
    double headroom;
} heat = {.lock = PTHREAD_MUTEX_INITIALIZER, .headroom = NAN};

static void open_manager(void)
{
    ndk_AThermal_acquireManager *acquire = NDK_FIND("libandroid.so", AThermal_acquireManager);
    heat.get_status = NDK_FIND("libandroid.so", AThermal_getCurrentThermalStatus);
    heat.get_headroom = NDK_FIND("libandroid.so", AThermal_getThermalHeadroom);
    heat.manager = acquire && heat.get_status ? acquire() : NULL;
}

/* Only "severe" is defined as a headroom, of 1. The two below it are this project's choice. */
static double headroom_of_status(int status)
{
    static const double none_light_moderate[] = {0, 0.85, 0.95};
    if (status < 0)
        return NAN;
    return (size_t)status < COUNT_OF(none_light_moderate) ? none_light_moderate[status] : 1;
}

static void ask(int64_t now)
{
    if (!heat.manager)
        open_manager();
    if (!heat.manager)
        return;
    double reading = heat.get_headroom ? heat.get_headroom(heat.manager, 0) : NAN;
    if (!isnan(reading))
        heat.stale_at = now + READING_LASTS;
    else if (now < heat.stale_at)
        return;
    heat.headroom = isnan(reading) ? headroom_of_status(heat.get_status(heat.manager)) : reading;
}

double platform_thermal_headroom(void)
{
    pthread_mutex_lock(&heat.lock);
    int64_t now = clock_now();
    if (now >= heat.ask_at) {
        heat.ask_at = now + ASKING_PERIOD;
        ask(now);
    }
    double headroom = heat.headroom;
    pthread_mutex_unlock(&heat.lock);
    return headroom;
}
