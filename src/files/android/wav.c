/* libsndfile's licence would bind every application that carries Deputy, so Android goes without.
 */
#include "files/wav.h"

deputy_status wav_parse(const void *data, size_t bytes, size_t most_frames, wav *out)
{
    (void)data, (void)bytes, (void)most_frames;
    *out = (wav){0};
    return fail(DEPUTY_INVALID, "Deputy for Android reads no WAV files; save the sound as .npy");
}
