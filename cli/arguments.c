#include "arguments.h"

#include "help.h"
#include "terminal.h"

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

static deputy_status refuse_flag(command_line *call, const char *typed, const char *name)
{
    const command *c = call->command;
    nearest meant = {0};
    nearest_offer(&meant, name, "help");
    EACH_FLAG (f, c)
        nearest_offer(&meant, name, f->name);
    char spelled[FLAG_NAME_SIZE];
    deputy_option_info option;
    for (size_t i = 0; c->takes_options && deputy_option_describe(i, &option) == DEPUTY_OK; i++) {
        const char *candidate = pool_text(&call->pool, help_option_flag(&option, spelled).name);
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

static deputy_status add_flag(command_line *call, const flag *f, const char *value, cursor *words)
{
    if (f->value)
        TRY(take_value(words, f->name, &value));
    else if (value)
        return fail(DEPUTY_INVALID, "--%s takes no value", f->name);
    call->flags[call->flag_count++] = (deputy_option){f->name, value ? value : ""};
    return DEPUTY_OK;
}

static deputy_status check_option(const char *key, const char *value)
{
    deputy_options *scratch = NULL;
    TRY(library_call(deputy_options_create(&scratch)));
    deputy_status status = library_call(deputy_options_set(scratch, key, value));
    deputy_options_destroy(scratch);
    return status;
}

/* `option` is NULL for one of a backend's own. */
static deputy_status add_option(command_line *call, const char *name,
                                const deputy_option_info *option, const char *value, cursor *words)
{
    if (option && option->kind == DEPUTY_OPTION_SWITCH && !value) {
        bool follows = words->next < words->end && (*words->next)[0] &&
                       check_option(name, *words->next) == DEPUTY_OK;
        value = follows ? *words->next++ : "true";
    }
    TRY(take_value(words, name, &value));
    TRY(check_option(name, value));
    /* A list that is given twice is one longer list. */
    bool is_list = option && option->kind == DEPUTY_OPTION_LIST;
    for (size_t i = 0; is_list && i < call->option_flag_count; i++) {
        deputy_option *earlier = &call->option_flags[i];
        if (earlier->key == option->key) {
            earlier->value = pool_format(&call->pool, "%s,%s", earlier->value, value);
            return earlier->value ? DEPUTY_OK : fail_memory();
        }
    }
    call->option_flags[call->option_flag_count++] =
        (deputy_option){option ? option->key : name, value};
    return DEPUTY_OK;
}

static deputy_status parse_flag(command_line *call, const char *word, cursor *words)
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
    deputy_option_info option;
    bool is_listed = settings_find_option(name, &option);
    if (typed[1] == '-' && call->command->takes_options && (is_listed || strchr(name, '.')))
        return add_option(call, name, is_listed ? &option : NULL, value, words);
    return refuse_flag(call, typed, name);
}

static deputy_status add_operand(command_line *call, size_t position, const char *word)
{
    const command *c = call->command;
    if (position >= MAX_OPERANDS || !c->operands[position])
        return fail(DEPUTY_INVALID, "\"%s\" is one argument too many; see `deputy %s --help`", word,
                    c->name);
    if (command_takes_program(c))
        return fail(DEPUTY_INVALID, "put -- before the command: deputy %s -- %s", c->name, word);
    int choice = 0;
    if (strchr(c->operands[position], '|'))
        TRY(status_context(words_choose(&call->pool, c->operands[position], word, &choice), "%s",
                           c->name));
    call->operands[position] = word;
    return DEPUTY_OK;
}

deputy_status arguments_parse(command_line *call, int count, char **words)
{
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++)
        call->wants_help |= strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0;
    if (call->wants_help)
        return DEPUTY_OK;
    call->flags = POOL_NEW(&call->pool, deputy_option, count);
    call->option_flags = POOL_NEW(&call->pool, deputy_option, count);
    if (call->pool.failed)
        return fail_memory();
    size_t operands = 0;
    bool flags_ended = false;
    for (cursor c = {words, words + count}; c.next < c.end;) {
        if (flags_ended && command_takes_program(call->command)) {
            call->program = c.next;
            return DEPUTY_OK;
        }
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

void arguments_free(command_line *call)
{
    pool_free(&call->settings.pool);
    pool_free(&call->pool);
}

const char *flag_text(const command_line *call, const char *name)
{
    for (size_t i = call->flag_count; i-- > 0;)
        if (strcmp(call->flags[i].key, name) == 0)
            return call->flags[i].value;
    return NULL;
}

deputy_status flag_number(const command_line *call, const char *name, double least, double most,
                          double *value)
{
    const char *text = flag_text(call, name);
    if (text && (!words_number(text, value) || *value < least || *value > most))
        return fail(DEPUTY_INVALID, "--%s: \"%s\" is not a number from %g to %g", name, text, least,
                    most);
    return DEPUTY_OK;
}

/* ---- Options ---- */

static deputy_status give_flags(const command_line *call, deputy_options *given)
{
    const char *operand = call->command->operands[0];
    if (operand && strcmp(operand, "MODEL") == 0) {
        const char *slash = strrchr(call->operands[0], '/');
        TRY(library_call(
            deputy_options_set(given, "model_name", slash ? slash + 1 : call->operands[0])));
    }
    for (size_t i = 0; i < call->option_flag_count; i++)
        TRY(library_call(
            deputy_options_force(given, call->option_flags[i].key, call->option_flags[i].value)));
    if (operand && strcmp(operand, "BACKEND") == 0)
        TRY(library_call(deputy_options_force(given, "backends", call->operands[0])));
    return DEPUTY_OK;
}

deputy_status arguments_in_force(const command_line *call, deputy_options **out)
{
    deputy_options *given = NULL;
    TRY(library_call(deputy_options_create(&given)));
    deputy_status status = give_flags(call, given);
    if (status == DEPUTY_OK)
        status = library_call(deputy_options_resolve(given, out));
    deputy_options_destroy(given);
    return status;
}

deputy_status arguments_resolve(command_line *call)
{
    deputy_options *in_force = NULL;
    TRY(arguments_in_force(call, &in_force));
    return settings_read(&call->settings, in_force);
}

static deputy_status fill_options(const command_line *call, const deputy_option *changes,
                                  deputy_options *out)
{
    if (!call->command->may_step_aside)
        TRY(library_call(deputy_options_force(out, "step_aside", "false")));
    if (call->settings.plans_in_background)
        TRY(library_call(deputy_options_set(out, "planning", "wait")));
    for (const deputy_option *s = call->option_flags;
         s < call->option_flags + call->option_flag_count; s++) {
        /* Set as well as forced, so that its names are still known if `changes` replace it. */
        if (strcmp(s->key, "backends") == 0)
            TRY(library_call(deputy_options_set(out, s->key, s->value)));
        TRY(library_call(deputy_options_force(out, s->key, s->value)));
    }
    for (; changes && changes->key; changes++)
        TRY(library_call(deputy_options_force(out, changes->key, changes->value)));
    return DEPUTY_OK;
}

deputy_status arguments_options(const command_line *call, const deputy_option *changes,
                                deputy_options **out)
{
    TRY(library_call(deputy_options_create(out)));
    deputy_status status = fill_options(call, changes, *out);
    if (status != DEPUTY_OK) {
        deputy_options_destroy(*out);
        *out = NULL;
    }
    return status;
}
