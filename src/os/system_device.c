#include "os/system_device.h"

#include "base/status.h"
#include "base/text.h"
#include "base/words.h"
#include "os/platform.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static void add_name(char *names, const char *name)
{
    size_t used = strlen(names);
    if (name[0])
        text_format(names + used, DEVICE_NAMES_SIZE - used, "%s%s", used ? ", " : "", name);
}

/* A device tree's property is a list of texts, each ended by a NUL. */
static void add_names_in(char *names, const char *path)
{
    char text[256] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    ssize_t bytes = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    for (ssize_t at = 0; at < bytes;) {
        char *name = text + at;
        at += (ssize_t)strlen(name) + 1;
        add_name(names, words_trim(name));
    }
}

char *system_device_names(char out[DEVICE_NAMES_SIZE])
{
    static const char *const paths[] = {
        "/sys/firmware/devicetree/base/model",
        "/sys/firmware/devicetree/base/compatible",
        "/sys/devices/soc0/machine",
        "/sys/class/dmi/id/product_name",
    };
    out[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        add_names_in(out, paths[i]);
    platform_device_names(add_name, out);
    struct utsname about;
    if (uname(&about) == 0)
        add_name(out, about.machine);
    return out;
}
