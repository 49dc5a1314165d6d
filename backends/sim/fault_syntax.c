#include "faults.h"

#include "fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    double size; /* The default; 0 if it takes none. */
} kinds[] = {
    [FAULT_COUNT] = {"count", 0},
    [FAULT_ERROR] = {"error", 0},
    [FAULT_CRASH] = {"crash", 0},
    [FAULT_ABORT] = {"abort", 0},
    [FAULT_EXIT] = {"exit", 0},
    [FAULT_HANG] = {"hang", INFINITY},
    [FAULT_RESET] = {"reset", 0},
    [FAULT_LEAK_MEMORY] = {"leak_memory", 1},
    [FAULT_LEAK_FILES] = {"leak_files", 1},
    [FAULT_ONE_THREAD] = {"one_thread", 0},
    [FAULT_ONE_CALL] = {"one_call", 1},
    [FAULT_REFUSE] = {"refuse", 0},
    [FAULT_LATE] = {"late", 1000},
    [FAULT_UNWRITTEN] = {"unwritten", 0},
    [FAULT_SLOW] = {"slow", 10},
    [FAULT_ZERO] = {"zero", 0},
    [FAULT_NAN] = {"nan", 0},
    [FAULT_OVERFLOW] = {"overflow", 65504},
    [FAULT_SATURATE] = {"saturate", 65504},
    [FAULT_WRONG] = {"wrong", 0},
    [FAULT_SCALE] = {"scale", 0.1},
    [FAULT_NOISE] = {"noise", 0.1},
    [FAULT_TIES] = {"ties", 0},
    [FAULT_AS_FLOAT] = {"as_float", 0},
    [FAULT_NO_WRAP] = {"no_wrap", 0},
    [FAULT_ANY_INDEX] = {"any_index", 0},
};

const char *fault_name(fault_kind kind)
{
    return kinds[kind].name;
}

static bool read_text(const char *text, void *out)
{
    *(const char **)out = text;
    return true;
}

static bool read_phase(const char *text, void *out)
{
    static const char *const names[PHASE_COUNT] = {"open", "accept", "compile", "load", "run"};
    for (phase p = 0; p < PHASE_COUNT; p++) {
        if (strcmp(names[p], text) == 0) {
            *(phase *)out = p;
            return true;
        }
    }
    return false;
}

static bool read_range(const char *text, void *out)
{
    range *r = out;
    char *end;
    r->first = r->last = strtoll(text, &end, 10);
    if (end == text || r->first < 0)
        return false;
    if (strcmp(end, "-") == 0) {
        r->last = INT64_MAX;
        return true;
    }
    if (*end == '-')
        r->last = strtoll(end + 1, &end, 10);
    return !*end && r->last >= r->first;
}

static bool read_size(const char *text, void *out)
{
    return fields_parse_number(text, out) && *(double *)out > 0 && *(double *)out <= 1e12;
}

static bool read_count(const char *text, void *out)
{
    return read_size(text, out) && *(double *)out == floor(*(double *)out);
}

static bool read_serving(const char *text, void *out)
{
    fault *f = out;
    bool is_flag = fields_parse_flag(text, &f->when_serving);
    f->when_tuning = !f->when_serving;
    return is_flag;
}

static const struct key {
    const char *name;
    bool (*read)(const char *text, void *out);
    size_t offset;
    const char *wanted;
    bool picks_nodes;
} keys[] = {
    {"in", read_phase, offsetof(fault, phase), "open, accept, compile, load or run", false},
    {"op", read_text, offsetof(fault, op), "a glob", true},
    {"name", read_text, offsetof(fault, name), "a glob", true},
    {"index", read_range, offsetof(fault, index), "N, N-M or N-", true},
    {"fused", read_text, offsetof(fault, fused), "a glob", true},
    {"above", read_size, offsetof(fault, above), "a number above 0", false},
    {"below", read_size, offsetof(fault, below), "a number above 0", false},
    {"mode", read_text, offsetof(fault, mode), "a mode's name", false},
    {"call", read_range, offsetof(fault, call), "N, N-M or N-", false},
    {"every", read_count, offsetof(fault, every), "a whole number above 0", false},
    {"serving", read_serving, 0, "true or false", false},
    {"while", read_text, offsetof(fault, trigger), "a path", false},
    {"counter", read_text, offsetof(fault, counter), "a path", false},
    {"size", read_size, offsetof(fault, size), "a number above 0", false},
};

static deputy_status read_setting(const deputy_core *core, char *word, fault *f)
{
    char *value = strchr(word, '=');
    if (!value)
        return FAIL(DEPUTY_INVALID, "\"%s\" is not key=value; put \";\" between faults", word);
    *value++ = '\0';
    char known[256] = "";
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        fields_append(known, sizeof known, key->name);
        if (strcmp(key->name, word) != 0)
            continue;
        f->picks_nodes |= key->picks_nodes;
        if (key->read(value, (char *)f + key->offset))
            return DEPUTY_OK;
        return FAIL(DEPUTY_INVALID, "%s=%s: give %s", word, value, key->wanted);
    }
    return FAIL(DEPUTY_INVALID, "unknown key \"%s\": use one of %s", word, known);
}

static deputy_status start_fault(const deputy_core *core, const char *word, fault *f)
{
    char known[384] = "";
    for (fault_kind kind = 0; kind < COUNT_OF(kinds); kind++) {
        fields_append(known, sizeof known, kinds[kind].name);
        if (strcmp(kinds[kind].name, word) != 0)
            continue;
        f->kind = kind;
        f->phase = kind == FAULT_REFUSE ? IN_ACCEPT : IN_RUN;
        f->index = f->call = (range){INT64_MIN, INT64_MAX};
        f->when_serving = f->when_tuning = true;
        f->every = 1;
        f->size = kinds[kind].size;
        return DEPUTY_OK;
    }
    return FAIL(DEPUTY_INVALID, "unknown kind \"%s\": use one of %s", word, known);
}

static deputy_status check_fault(const deputy_core *core, const fault *f)
{
    const char *name = fault_name(f->kind);
    if (f->kind >= FAULT_REFUSE && f->phase != (f->kind == FAULT_REFUSE ? IN_ACCEPT : IN_RUN))
        return FAIL(DEPUTY_INVALID, "%s has one phase only: leave out in=", name);
    if (kinds[f->kind].size == 0 && f->size != 0)
        return FAIL(DEPUTY_INVALID, "%s has no size: leave out size=", name);
    if (f->phase == IN_OPEN && (f->picks_nodes || f->mode))
        return FAIL(DEPUTY_INVALID, "in=open has no nodes and no mode: leave those keys out");
    if ((f->above || f->below) && (f->kind < FAULT_ZERO || f->kind >= FAULT_TIES))
        return FAIL(DEPUTY_INVALID,
                    "%s does not go by magnitude: leave out above= and below=", name);
    if (f->kind >= FAULT_TIES && !f->picks_nodes)
        return FAIL(DEPUTY_INVALID, "%s needs nodes: give op=, name= or index=", name);
    if (f->call.last < 1)
        return FAIL(DEPUTY_INVALID, "calls count from 1");
    return DEPUTY_OK;
}

/* Cuts off the next word, which may be empty. A backslash keeps a space or a ";" in it. */
static char *next_word(char **rest, bool *out_ends_fault)
{
    static const char separators[] = "; \t\r\n";
    char *word = *rest;
    char *from = word;
    char *to = word;
    for (; !strchr(separators, *from); *to++ = *from++)
        from += from[0] == '\\' && from[1] && strchr(separators, from[1]);
    *out_ends_fault = *from == ';' || !*from;
    *rest = *from ? from + 1 : NULL;
    *to = '\0';
    return word;
}

static deputy_status read_faults(const deputy_core *core, injector *in)
{
    fault *f = NULL;
    for (char *rest = in->text; rest;) {
        bool ends_fault;
        char *word = next_word(&rest, &ends_fault);
        if (*word && f) {
            TRY(read_setting(core, word, f));
        } else if (*word) {
            if (in->count == MAX_FAULTS)
                return FAIL(DEPUTY_INVALID, "give at most %d", MAX_FAULTS);
            f = &in->faults[in->count++];
            TRY(start_fault(core, word, f));
        }
        if (f && ends_fault) {
            TRY(check_fault(core, f));
            f = NULL;
        }
    }
    return DEPUTY_OK;
}

deputy_status faults_parse(const deputy_core *core, const char *text, injector *out)
{
    out->core = core;
    out->text = strdup(text);
    if (!out->text)
        return FAIL_MEMORY();
    deputy_status status = read_faults(core, out);
    return status == DEPUTY_OK ? status : FAIL(status, "\"faults\": %s", core->message());
}
