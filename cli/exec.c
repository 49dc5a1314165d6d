/* deputy exec: runs a Python program with Deputy attached to its models, and says how each fared.
 */
#include "arguments.h"
#include "exec_child.h"
#include "terminal.h"

#include "base/text.h"
#include "journal/log.h"

#include <private/exec.h>

#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The program's environment ---- */

static deputy_status set_variable(const char *name, const char *value)
{
    return name && value && setenv(name, value, 1) == 0 ? DEPUTY_OK : fail_memory();
}

/* A variable overrides the program's own options, as a flag should. NAME.KEY is DEPUTY_NAME__KEY.
 */
static deputy_status set_option_variable(pool *p, const char *key, const char *value)
{
    char *name = POOL_NEW(p, char, sizeof "DEPUTY_" + 2 * strlen(key));
    if (!name)
        return fail_memory();
    for (char *end = stpcpy(name, "DEPUTY_"); *key; key++)
        if (*key == '.')
            end = stpcpy(end, "__");
        else
            *end++ = (char)toupper((unsigned char)*key);
    return set_variable(name, value);
}

/* The options also go to install(), since a variable loses the case of a backend's key. A path is
 * made absolute, because the program may change its folder. */
static deputy_status pass_flags(command_line *call, const deputy_options *in_force, json_t *passed)
{
    for (size_t i = 0; i < call->option_flag_count; i++) {
        const char *key = call->option_flags[i].key, *value = call->option_flags[i].value;
        const char *resolved = value[0] ? deputy_options_get(in_force, key) : NULL;
        TRY(set_option_variable(&call->pool, key, resolved ? resolved : value));
        if (strchr(key, '.') || strcmp(key, "backends") == 0)
            json_object_set_new(passed, key, json_string(value));
    }
    char *text = json_dumps(passed, JSON_COMPACT | JSON_ENSURE_ASCII);
    deputy_status status = set_variable(EXEC_INSTALL_VARIABLE, text);
    free(text);
    return status;
}

static deputy_status pass_options(command_line *call)
{
    deputy_options *in_force = NULL;
    TRY(arguments_in_force(call, &in_force));
    json_t *passed = json_object();
    deputy_status status = pass_flags(call, in_force, passed);
    json_decref(passed);
    deputy_options_destroy(in_force);
    return status;
}

static deputy_status find_startup_folder(pool *p, char out[PATH_MAX])
{
    Dl_info library;
    if (!dladdr(deputy_version(), &library) || !realpath(library.dli_fname, out))
        return fail(DEPUTY_FAILED, "cannot find Deputy's own library");
    const char *folder = pool_format(p, "%s/deputy/startup", dirname(out));
    if (!folder)
        return fail_memory();
    return realpath(folder, out)
               ? DEPUTY_OK
               : fail(DEPUTY_FAILED, "%s is missing; install Deputy again", folder);
}

/* Every Python imports the first sitecustomize on its path, and that folder holds Deputy's. */
static deputy_status lead_python_path(pool *p)
{
    char folder[PATH_MAX];
    TRY(find_startup_folder(p, folder));
    if (strchr(folder, ':'))
        return fail(DEPUTY_FAILED,
                    "PYTHONPATH cannot hold %s: install Deputy where the path has "
                    "no colon",
                    folder);
    const char *before = getenv("PYTHONPATH");
    return set_variable("PYTHONPATH",
                        before && before[0] ? pool_format(p, "%s:%s", folder, before) : folder);
}

static deputy_status make_folder(char out[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");
    text_format(out, PATH_MAX, "%s/deputy-exec-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    return mkdtemp(out) ? set_variable(EXEC_FOLDER_VARIABLE, out)
                        : fail_errno("cannot make a folder for the models' lines, %s", out);
}

/* ---- The lines at exit ---- */

/* A model may have been loaded many times, by many processes. The busiest load speaks for all. */
static void add_line(json_t *lines, json_t *line)
{
    char key[1024];
    text_format(key, sizeof key, "%s/%s", reply_text(line, "fingerprint"),
                reply_text(line, "name"));
    const json_t *known = json_object_get(lines, key);
    if (line && (!known || reply_number(line, "calls") > reply_number(known, "calls")))
        json_object_set_nocheck(lines, key, line);
}

/* Removes the folder. */
static json_t *collect_lines(const char *folder)
{
    json_t *lines = json_object();
    struct dirent **files = NULL;
    int count = scandir(folder, &files, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        text_format(path, sizeof path, "%s/%s", folder, files[i]->d_name);
        json_t *line = json_load_file(path, 0, NULL);
        add_line(lines, line);
        json_decref(line);
        unlink(path);
        free(files[i]);
    }
    free(files);
    rmdir(folder);
    return lines;
}

static void print_lines(json_t *lines, bool has_succeeded)
{
    const char *key;
    const json_t *line;
    json_object_foreach (lines, key, line) {
        const char *name = reply_text(line, "name");
        char text[2048];
        dprintf(STDERR_FILENO, "deputy: %s: %s\n", name[0] ? SAFE(name) : "a model from memory",
                terminal_escaped(text, sizeof text, reply_text(line, "text")));
    }
    if (json_object_size(lines) == 0 && has_succeeded)
        dprintf(STDERR_FILENO,
                "deputy: no model was seen. Deputy reaches the models that Python code loads, "
                "unless Python is started with -E, -I or -S.\n");
}

static deputy_status exec(command_line *call)
{
    TRY(terminal_check_writable(call->settings.report));
    TRY(pass_options(call));
    TRY(lead_python_path(&call->pool));
    char folder[PATH_MAX];
    bool has_folder = make_folder(folder) == DEPUTY_OK;
    if (!has_folder) /* The program matters more than the lines. */
        log_line(DEPUTY_LOG_WARNING, "%s; TMPDIR can name another place", status_message());
    int ending = 0;
    deputy_status status = exec_child_run(call->program, &ending);
    json_t *lines = has_folder ? collect_lines(folder) : NULL;
    if (lines && status == DEPUTY_OK && log_level() != DEPUTY_LOG_OFF)
        print_lines(lines, ending == 0);
    json_decref(lines);
    TRY(status);
    exec_child_imitate(ending);
}

const command exec_command = {
    .name = "exec",
    .operands = {PROGRAM_OPERAND},
    .summary = "Run a Python program with Deputy attached to its models",
    .description = "Runs a Python program unchanged, with Deputy attached to every model that it "
                   "or its Python children load in LiteRT or ONNX Runtime. At the end it prints a "
                   "line for each model, and exits with the program's status. Flags come before "
                   "the command.",
    .flags = {{.name = "backends"}, {.name = "planning"}, {.name = "report"}},
    .examples = {"-- python app.py", "--report report-%p-%n.html -- python app.py photo.jpg"},
    .takes_options = true,
    .run = exec,
};
