/* The library's own cache, in a network's folder. */
#include "neural/nnapi/neural.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define TOKEN_FILE "token"
#define TOKEN_BYTES 32

/* A driver remembers tokens, and a repeated one gives another model's answers. So each compilation
 * draws its own, which is saved with the driver's files. */
static deputy_status find_token(const nn_network *w, uint8_t token[TOKEN_BYTES])
{
    void *saved = NULL;
    size_t bytes = 0;
    bool is_saved = folder_read_file(&w->folder, TOKEN_FILE, &saved, &bytes) == DEPUTY_OK &&
                    bytes == TOKEN_BYTES;
    if (is_saved)
        memcpy(token, saved, TOKEN_BYTES);
    free(saved);
    if (is_saved)
        return DEPUTY_OK;
    if (getentropy(token, TOKEN_BYTES) != 0)
        return w->neural->driver.core->fail(DEPUTY_FAILED, "the system gave no random bytes");
    return folder_write_file(&w->folder, TOKEN_FILE, token, TOKEN_BYTES);
}

deputy_status neural_use_cache(nn_network *w)
{
    int (*set_caching)(nn_compilation *, const char *, const uint8_t *) = NULL;
    uint8_t token[TOKEN_BYTES];
    TRY(driver_require(&w->neural->driver, "Compilation_setCaching", (void *)&set_caching));
    TRY(find_token(w, token));
    return driver_check(&w->neural->driver, set_caching(w->compilation, w->folder.path, token),
                        "its cache");
}
