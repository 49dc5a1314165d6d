/* Text as other languages hand it over. */
#include "testing.h"

#include "base/text.h"

static void expect_joined(const char *given, const char *wanted)
{
    char text[64];
    text_join_surrogates(text_format(text, sizeof text, "%s", given));
    assert_string_equal(text, wanted);
}

static void the_two_halves_of_a_character_are_joined(void **state)
{
    (void)state;
    expect_joined("\u732b\xed\xa0\xbd\xed\xb8\x80.json", "\u732b\U0001F600.json");
    expect_joined("\xed\xa0\x80\xed\xb0\x80\xed\xaf\xbf\xed\xbf\xbf", "\U00010000\U0010FFFF");
}

static void all_else_stays_as_it_is(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        "\U0001F600 \ud7ff",
                                        "\xed",
                                        "\xed\xa0\xbd",
                                        "\xed\xa0\xbd\xed\xb8",
                                        "\xed\xb8\x80\xed\xa0\xbd"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        expect_joined(texts[i], texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_two_halves_of_a_character_are_joined),
        cmocka_unit_test(all_else_stays_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
