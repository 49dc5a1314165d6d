/* Temperature, battery and power, from Linux's sysfs and from what the application pushes in. */
#ifndef DEPUTY_OS_SENSORS_H
#define DEPUTY_OS_SENSORS_H

#include "base/status.h"

#include <limits.h>

#define MAX_ZONES 128
#define ZONE_NAME_SIZE 48

typedef struct zone {
    char name[ZONE_NAME_SIZE];
    double celsius;
} zone;

typedef struct battery {
    double percent; /* NaN if there is none. */
    bool is_charging;
} battery;

/* One thread at a time. Zero the rest. */
typedef struct sensors {
    const char *root; /* /sys */
    /* Called once for each file whose reading makes no sense, unless `user` is NULL. */
    void (*warn)(void *user, const char *text);
    void *user;
    uint64_t reported[64];
    uint32_t reported_count;
} sensors;

/* A pushed zone takes the place of the system's zones of that name. Gives how many there are. */
uint32_t sensors_zones(sensors *s, zone out[MAX_ZONES]);
/* The pushed one, or else the mean of the system's own. */
battery sensors_battery(sensors *s);

/* A reading holds for the whole process, and NaN takes it back. Safe from any thread. */
MUST_CHECK deputy_status sensors_push_temperature(const char *name, double celsius);
MUST_CHECK deputy_status sensors_push_battery(battery level);

/* The mean of a power sensor over a stretch of time. */
typedef struct power_meter {
    char name[ZONE_NAME_SIZE];
    char path[PATH_MAX];
    double range; /* Where an energy counter wraps; NaN for a sensor that gives power itself. */
    double last, sum;
    int64_t start;
    uint32_t count;
} power_meter;

/* The first readable powercap zone, or else hwmon chip, whose name matches the glob. With NULL
 * for the glob, a chip counts only if it is the machine's one current monitor. */
bool power_meter_find(sensors *s, const char *glob, power_meter *out);
void power_meter_start(power_meter *m);
/* Takes a reading, and gives the mean in milliwatts since the start; NaN if there is none. */
double power_meter_read(power_meter *m);

#endif
