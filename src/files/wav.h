/* WAV sounds, in any encoding that libsndfile reads. */
#ifndef DEPUTY_FILES_WAV_H
#define DEPUTY_FILES_WAV_H

#include "base/status.h"

/* The caller frees `frames`, even after a failure. */
typedef struct wav {
    double *frames; /* Each is the mean of the channels, from -1 to 1. */
    size_t frame_count;
    int rate;
} wav;

/* Reads the first `most_frames` frames, or all if there are fewer. */
MUST_CHECK deputy_status wav_parse(const void *data, size_t bytes, size_t most_frames, wav *out);

#endif
