/* Units and attributes are those of the kernel's Documentation/ABI: sysfs-class-thermal, -power,
 * -powercap and -hwmon. */
#include "os/sensors.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/words.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A sensor that is switched off reads as absolute zero or below; a broken one, as anything. */
#define COLDEST (-100)
#define HOTTEST 250
#define MAX_PUSHED 16

static pthread_mutex_t pushed_lock = PTHREAD_MUTEX_INITIALIZER;
static zone pushed_zones[MAX_PUSHED];
static uint32_t pushed_count;
static battery pushed_battery = {NAN, false};

static void lock_pushed(void)
{
    pthread_mutex_lock(&pushed_lock);
}

static void unlock_pushed(void)
{
    pthread_mutex_unlock(&pushed_lock);
}

__attribute__((constructor)) static void hold_pushed_over_forks(void)
{
    pthread_atfork(lock_pushed, unlock_pushed, unlock_pushed);
}

deputy_status sensors_push_temperature(const char *name, double celsius)
{
    if (!name[0] || strlen(name) >= ZONE_NAME_SIZE || celsius < COLDEST || celsius > HOTTEST)
        return fail(DEPUTY_INVALID,
                    "a zone needs a name of 1 to %d bytes, and degrees Celsius from %d to %d",
                    ZONE_NAME_SIZE - 1, COLDEST, HOTTEST);
    lock_pushed();
    uint32_t at = 0;
    while (at < pushed_count && strcmp(pushed_zones[at].name, name) != 0)
        at++;
    if (isnan(celsius) && at < pushed_count) {
        pushed_zones[at] = pushed_zones[--pushed_count];
    } else if (!isnan(celsius) && at < MAX_PUSHED) {
        pushed_count += at == pushed_count;
        pushed_zones[at].celsius = celsius;
        text_format(pushed_zones[at].name, ZONE_NAME_SIZE, "%s", name);
    }
    unlock_pushed();
    return at < MAX_PUSHED ? DEPUTY_OK
                           : fail(DEPUTY_INVALID, "at most %d zones can be pushed", MAX_PUSHED);
}

deputy_status sensors_push_battery(battery level)
{
    if (level.percent < 0 || level.percent > 100)
        return fail(DEPUTY_INVALID, "a battery's level is from 0 to 100, not %g", level.percent);
    lock_pushed();
    pushed_battery = level;
    unlock_pushed();
    return DEPUTY_OK;
}

/* ---- Attributes ---- */

typedef struct attribute {
    char text[64]; /* Trimmed; "" if it cannot be read. */
    bool is_absent;
} attribute;

static attribute read_path(const char *path)
{
    attribute a = {"", false};
    char raw[sizeof a.text] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    a.is_absent = descriptor < 0 && errno == ENOENT;
    if (descriptor >= 0 && read(descriptor, raw, sizeof raw - 1) > 0)
        text_format(a.text, sizeof a.text, "%s", words_trim(raw));
    if (descriptor >= 0)
        close(descriptor);
    return a;
}

static attribute read_attribute(const char *device, const char *name)
{
    char path[PATH_MAX];
    return read_path(text_format(path, sizeof path, "%s/%s", device, name));
}

static double number_in(const attribute *a)
{
    double value = NAN;
    return words_number(a->text, &value) ? value : NAN;
}

static void report_once(sensors *s, const char *device, const char *name, const char *text)
{
    uint64_t key = hash_text(hash_text(HASH_START, device), name).low;
    for (uint32_t i = 0; i < s->reported_count; i++)
        if (s->reported[i] == key)
            return;
    if (s->reported_count == COUNT_OF(s->reported))
        return;
    s->reported[s->reported_count++] = key;
    char warning[MESSAGE_SIZE];
    text_format(warning, sizeof warning, "%s/%s is ignored while it reads \"%s\"", device, name,
                text);
    if (s->user)
        s->warn(s->user, warning);
}

/* NaN unless it lies in the range. An attribute that is there and does not is reported. */
static double read_number(sensors *s, const char *device, const char *name, double least,
                          double most)
{
    attribute a = read_attribute(device, name);
    double value = number_in(&a);
    if (value >= least && value <= most)
        return value;
    if (!a.is_absent)
        report_once(s, device, name, a.text);
    return NAN;
}

/* Calls `visit` with the folder of each device of a class, sorted by name, until it says false. */
static void for_each_device(sensors *s, const char *class, const char *glob,
                            bool (*visit)(sensors *, const char *device, void *user), void *user)
{
    char folder[PATH_MAX];
    char device[PATH_MAX];
    struct dirent **names = NULL;
    int count = scandir(text_format(folder, sizeof folder, "%s/class/%s", s->root, class), &names,
                        NULL, alphasort);
    bool goes_on = true;
    for (int i = 0; i < count; i++) {
        if (goes_on && fnmatch(glob, names[i]->d_name, FNM_PERIOD) == 0)
            goes_on = visit(
                s, text_format(device, sizeof device, "%s/%s", folder, names[i]->d_name), user);
        free(names[i]);
    }
    free(names);
}

/* ---- Temperature ---- */

typedef struct zone_list {
    zone *zones;
    uint32_t count, pushed;
} zone_list;

static bool add_zone(sensors *s, const char *device, void *user)
{
    zone_list *list = user;
    zone *z = &list->zones[list->count];
    attribute type = read_attribute(device, "type");
    text_format(z->name, sizeof z->name, "%s", type.text[0] ? type.text : strrchr(device, '/') + 1);
    for (uint32_t i = 0; i < list->pushed; i++)
        if (strcmp(list->zones[i].name, z->name) == 0)
            return true;
    /* A zone whose mode is "disabled" still has a temperature: only the kernel's own cooling is
     * off. */
    z->celsius = read_number(s, device, "temp", COLDEST * 1000, HOTTEST * 1000) / 1000;
    list->count += !isnan(z->celsius);
    return list->count < MAX_ZONES;
}

uint32_t sensors_zones(sensors *s, zone out[MAX_ZONES])
{
    lock_pushed();
    zone_list list = {memcpy(out, pushed_zones, sizeof pushed_zones), pushed_count, pushed_count};
    unlock_pushed();
    for_each_device(s, "thermal", "thermal_zone*", add_zone, &list);
    return list.count;
}

/* ---- Battery ---- */

typedef struct battery_sum {
    double percent;
    uint32_t count;
    bool is_discharging, is_charging;
} battery_sum;

static double charge_level(sensors *s, const char *device, const char *now, const char *full)
{
    double percent =
        100 * read_number(s, device, now, 0, 1e12) / read_number(s, device, full, 1, 1e12);
    return percent > 100 ? 100 : percent;
}

static bool add_supply(sensors *s, const char *device, void *user)
{
    battery_sum *sum = user;
    /* A mouse or a pen has a battery too, with the scope "Device". */
    if (strcmp(read_attribute(device, "scope").text, "Device") == 0 ||
        strcmp(read_attribute(device, "present").text, "0") == 0)
        return true;
    /* Many a gauge has the status "Unknown", and only the charger tells. */
    if (strcmp(read_attribute(device, "type").text, "Battery") != 0) {
        attribute online = read_attribute(device, "online");
        sum->is_charging |= number_in(&online) > 0;
        return true;
    }
    double percent = read_number(s, device, "capacity", 0, 100);
    if (isnan(percent))
        percent = charge_level(s, device, "energy_now", "energy_full");
    if (isnan(percent))
        percent = charge_level(s, device, "charge_now", "charge_full");
    if (isnan(percent))
        return true;
    attribute status = read_attribute(device, "status");
    sum->percent += percent;
    sum->count++;
    sum->is_discharging |= strcmp(status.text, "Discharging") == 0;
    /* "Not charging" means that there is power, which the battery is not taking. */
    sum->is_charging |= strcmp(status.text, "Charging") == 0 || strcmp(status.text, "Full") == 0 ||
                        strcmp(status.text, "Not charging") == 0;
    return true;
}

battery sensors_battery(sensors *s)
{
    lock_pushed();
    battery pushed = pushed_battery;
    unlock_pushed();
    if (!isnan(pushed.percent))
        return pushed;
    battery_sum sum = {0};
    for_each_device(s, "power_supply", "*", add_supply, &sum);
    return (battery){sum.count ? sum.percent / sum.count : NAN,
                     sum.is_charging && !sum.is_discharging};
}

/* ---- Power ---- */

typedef struct meter_search {
    const char *glob;
    power_meter *meter;
    bool counts_all; /* It goes on past the first that it finds. */
    uint32_t count;
} meter_search;

static bool try_meter(sensors *s, const char *device, void *user)
{
    static const char *const files[] = {"energy_uj", "power_uw", "power1_input", "power1_average"};
    meter_search *search = user;
    power_meter *m = search->meter;
    attribute name = read_attribute(device, "name");
    for (size_t i = 0; i < COUNT_OF(files) && fnmatch(search->glob, name.text, 0) == 0; i++) {
        /* Energy counters are often for root alone, which is no fault. */
        if (!read_attribute(device, files[i]).text[0] ||
            isnan(read_number(s, device, files[i], 0, 1e19)))
            continue;
        text_format(m->name, sizeof m->name, "%s", name.text);
        text_format(m->path, sizeof m->path, "%s/%s", device, files[i]);
        m->range = i == 0 ? fmax(read_number(s, device, "max_energy_range_uj", 1, 1e19), 0) : NAN;
        search->count++;
        return search->counts_all;
    }
    return true;
}

bool power_meter_find(sensors *s, const char *glob, power_meter *out)
{
    meter_search search = {.glob = glob ? glob : "*", .meter = out};
    for_each_device(s, "powercap", "*", try_meter, &search);
    if (!search.count) {
        /* Most chips watch a disk, a charger or a graphics card. A lone INA watches the board. */
        search = (meter_search){.glob = glob ? glob : "ina*", .meter = out, .counts_all = !glob};
        for_each_device(s, "hwmon", "*", try_meter, &search);
    }
    if (search.count != 1)
        out->path[0] = out->name[0] = '\0';
    return search.count == 1;
}

void power_meter_start(power_meter *m)
{
    attribute a = read_path(m->path);
    m->last = number_in(&a);
    m->start = clock_now();
    m->sum = m->count = 0;
}

double power_meter_read(power_meter *m)
{
    attribute a = read_path(m->path);
    double value = number_in(&a);
    double amount = isnan(m->range) ? value : value - m->last + (value < m->last ? m->range : 0);
    m->last = isnan(value) ? m->last : value;
    if (amount >= 0) {
        m->sum += amount;
        m->count++;
    }
    /* Microwatts for each reading, or microjoules for the whole time. */
    double microwatts =
        m->sum / (isnan(m->range) ? m->count : (double)(clock_now() - m->start) / SECOND);
    return microwatts > 0 ? microwatts / 1000 : NAN;
}
