/* Alternatives in braces, as presets use them to find libraries. */
#include "testing.h"

#include <private/braces.h>

#define IN_TREE(rest) SOURCE_FOLDER "/" rest

/* `wanted` has the matches, from the root of the checkout, each followed by a space. */
static void expect_matches(const char *text, const char *wanted)
{
    glob_t found = {0};
    char got[256] = "";
    assert_int_equal(braces_glob(text, &found), wanted[0] != '\0');
    for (size_t i = 0; i < found.gl_pathc; i++)
        snprintf(got + strlen(got), sizeof got - strlen(got), "%s ",
                 found.gl_pathv[i] + sizeof SOURCE_FOLDER);
    globfree(&found);
    assert_string_equal(got, wanted);
}

static void alternatives_match_in_their_order(void **state)
{
    (void)state;
    expect_matches(IN_TREE("{NOTICE,absent,LICENS?}"), "NOTICE LICENSE ");
    expect_matches(IN_TREE("{absent,src,tests}/{base,c}"), "src/base tests/c ");
    expect_matches(IN_TREE("{src/{os,base},docs}"), "src/os src/base docs ");
    expect_matches(IN_TREE("NOTICE{.txt,}"), "NOTICE ");
    expect_matches(IN_TREE("NOT*"), "NOTICE ");
}

static void what_is_absent_or_malformed_matches_nothing(void **state)
{
    (void)state;
    expect_matches(IN_TREE("{absent,missing}"), "");
    expect_matches(IN_TREE("{NOTICE,LICENSE"), "");
    expect_matches(NULL, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alternatives_match_in_their_order),
        cmocka_unit_test(what_is_absent_or_malformed_matches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
