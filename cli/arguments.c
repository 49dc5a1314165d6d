/* From the words after a command's name to its operands, flags and options. */
#include "command.h"
#include "terminal.h"

#include "journal/log.h"
#include "options/option_table.h"

#include <string.h>

typedef struct cursor {
    char **next, **end;
} cursor;

static const flag *find_own_flag(const command *c, const char *name)
{
    EACH_FLAG (f, c)
        if (f->help && words_equal(f->name, name))
            return f;
    return NULL;
}

static deputy_status refuse_flag(invocation *call, const char *typed, const char *name)
{
    const command *c = call->command;
    nearest meant = {0};
    nearest_offer(&meant, name, "help");
    EACH_FLAG (f, c)
        nearest_offer(&meant, name, f->name);
    char spelled[FLAG_NAME_SIZE];
    for (size_t i = 0; c->takes_options && i < option_row_count; i++) {
        const char *candidate = pool_text(&call->pool, option_flag(i, spelled).name);
        nearest_offer(&meant, name, candidate ? candidate : "help");
    }
    return fail(DEPUTY_INVALID, "unknown option %s for `deputy %s`; did you mean --%s?", typed,
                c->name, meant.word);
}

static deputy_status take_value(cursor *words, const char *name, const char **value)
{
    if (!*value && (words->next == words->end || strncmp(*words->next, "--", 2) == 0))
        return fail(DEPUTY_INVALID, "--%s needs a value", name);
    if (!*value)
        *value = *words->next++;
    return DEPUTY_OK;
}

static deputy_status add_flag(invocation *call, const flag *f, const char *value, cursor *words)
{
    if (f->value)
        TRY(take_value(words, f->name, &value));
    else if (value)
        return fail(DEPUTY_INVALID, "--%s takes no value", f->name);
    call->flags[call->flag_count++] = (deputy_option){f->name, value ? value : ""};
    return DEPUTY_OK;
}

static deputy_status add_setting(invocation *call, const char *name, const char *value,
                                 cursor *words)
{
    const option_row *row = option_find(name);
    if (row && row->kind == OPTION_SWITCH && !value) {
        bool follows = words->next < words->end && (*words->next)[0] &&
                       option_check(name, *words->next) == DEPUTY_OK;
        value = follows ? *words->next++ : "true";
    }
    TRY(take_value(words, name, &value));
    TRY(option_check(name, value));
    /* A list that is given twice is one longer list. */
    for (size_t i = 0; row && row->kind >= OPTION_BACKENDS && i < call->setting_count; i++) {
        deputy_option *earlier = &call->settings[i];
        if (earlier->key == row->key) {
            earlier->value = pool_format(&call->pool, "%s,%s", earlier->value, value);
            return earlier->value ? DEPUTY_OK : fail_memory();
        }
    }
    call->settings[call->setting_count++] = (deputy_option){row ? row->key : name, value};
    return DEPUTY_OK;
}

static deputy_status parse_flag(invocation *call, const char *word, cursor *words)
{
    char *typed = pool_text(&call->pool, word);
    if (!typed)
        return fail_memory();
    char *value = strchr(typed, '=');
    if (value)
        *value++ = '\0';
    const char *name = typed + 1 + (typed[1] == '-');
    const flag *own = find_own_flag(call->command, name);
    if (typed[1] == '-' && own)
        return add_flag(call, own, value, words);
    if (typed[1] == '-' && call->command->takes_options && (option_find(name) || strchr(name, '.')))
        return add_setting(call, name, value, words);
    return refuse_flag(call, typed, name);
}

static deputy_status add_operand(invocation *call, size_t position, const char *word)
{
    const command *c = call->command;
    if (position >= MAX_OPERANDS || !c->operands[position])
        return fail(DEPUTY_INVALID, "\"%s\" is one argument too many; see `deputy %s --help`", word,
                    c->name);
    int choice = 0;
    if (strchr(c->operands[position], '|'))
        TRY(status_context(option_choose(&call->pool, c->operands[position], word, &choice), "%s",
                           c->name));
    call->operands[position] = word;
    return DEPUTY_OK;
}

deputy_status arguments_parse(invocation *call, int count, char **words)
{
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++)
        call->wants_help |= strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0;
    if (call->wants_help)
        return DEPUTY_OK;
    call->flags = POOL_NEW(&call->pool, deputy_option, count);
    call->settings = POOL_NEW(&call->pool, deputy_option, count);
    if (call->pool.failed)
        return fail_memory();
    size_t operands = 0;
    bool flags_ended = false;
    for (cursor c = {words, words + count}; c.next < c.end;) {
        const char *word = *c.next++;
        if (flags_ended || word[0] != '-' || !word[1])
            TRY(add_operand(call, operands++, word));
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else
            TRY(parse_flag(call, word, &c));
    }
    if (operands < MAX_OPERANDS && call->command->operands[operands])
        return fail(DEPUTY_INVALID, "%s is missing; see `deputy %s --help`",
                    call->command->operands[operands], call->command->name);
    return DEPUTY_OK;
}

void arguments_free(invocation *call)
{
    options_destroy(call->options);
    pool_free(&call->pool);
}

const char *flag_text(const invocation *call, const char *name)
{
    for (size_t i = call->flag_count; i-- > 0;)
        if (strcmp(call->flags[i].key, name) == 0)
            return call->flags[i].value;
    return NULL;
}

deputy_status flag_number(const invocation *call, const char *name, double least, double most,
                          double *value)
{
    const char *text = flag_text(call, name);
    if (text && (!words_number(text, value) || *value < least || *value > most))
        return fail(DEPUTY_INVALID, "--%s: \"%s\" is not a number from %g to %g", name, text, least,
                    most);
    return DEPUTY_OK;
}

/* ---- Options ---- */

static deputy_status give_settings(const invocation *call, deputy_options *given)
{
    const char *operand = call->command->operands[0];
    if (operand && strcmp(operand, "MODEL") == 0) {
        const char *slash = strrchr(call->operands[0], '/');
        TRY(given_set(given, "model_name", slash ? slash + 1 : call->operands[0], false));
    }
    for (size_t i = 0; i < call->setting_count; i++)
        TRY(given_set(given, call->settings[i].key, call->settings[i].value, true));
    if (operand && strcmp(operand, "BACKEND") == 0)
        TRY(given_set(given, "backends", call->operands[0], true));
    return DEPUTY_OK;
}

/* The command reads files itself, so it needs its own view of the options. */
deputy_status resolve_options(invocation *call, const char *fingerprint)
{
    deputy_options *given = NULL;
    options *resolved = NULL;
    TRY(given_create(&given));
    log_set_level(DEPUTY_LOG_OFF); /* The library will make the same remarks. */
    deputy_status status = give_settings(call, given);
    if (status == DEPUTY_OK)
        status = options_resolve(given, fingerprint, &resolved);
    given_destroy(given);
    TRY(status);
    options_destroy(call->options);
    call->options = resolved;
    log_set_level(resolved->log_level);
    return DEPUTY_OK;
}

static deputy_status fill_options(const invocation *call, const deputy_option *changes,
                                  deputy_options *out)
{
    if (call->options->planning == PLANNING_BACKGROUND)
        TRY(api(deputy_options_set(out, "planning", "wait")));
    for (const deputy_option *s = call->settings; s < call->settings + call->setting_count; s++) {
        /* Set as well as forced, so that its names are still known if `changes` replace it. */
        if (strcmp(s->key, "backends") == 0)
            TRY(api(deputy_options_set(out, s->key, s->value)));
        TRY(api(deputy_options_force(out, s->key, s->value)));
    }
    for (; changes && changes->key; changes++)
        TRY(api(deputy_options_force(out, changes->key, changes->value)));
    return DEPUTY_OK;
}

deputy_status make_options(const invocation *call, const deputy_option *changes,
                           deputy_options **out)
{
    TRY(api(deputy_options_create(out)));
    deputy_status status = fill_options(call, changes, *out);
    if (status != DEPUTY_OK) {
        deputy_options_destroy(*out);
        *out = NULL;
    }
    return status;
}
