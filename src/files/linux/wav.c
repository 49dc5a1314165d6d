#include "files/wav.h"

#include "files/bytes.h"

#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

/* A program that writes to a pipe cannot know the length, and puts 0 or a huge one. */
#define UNKNOWN_LENGTH 0x7fff0000
#define VALUES_A_READ 1024 /* libsndfile opens nothing with more channels than this. */

typedef struct sound {
    const uint8_t *data;
    sf_count_t bytes, at;
    SNDFILE *file;
    SF_INFO about;
    bool is_in_low_bits; /* Its 24-bit samples lie at the bottom of 32-bit words. */
} sound;

/* ---- Memory as a file ---- */

static sf_count_t length_of(void *user)
{
    return ((sound *)user)->bytes;
}

static sf_count_t position_of(void *user)
{
    return ((sound *)user)->at;
}

static sf_count_t seek_to(sf_count_t offset, int whence, void *user)
{
    sound *s = user;
    sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? s->at : s->bytes;
    return s->at = offset < -from ? 0 : offset > s->bytes - from ? s->bytes : from + offset;
}

static sf_count_t read_into(void *out, sf_count_t count, void *user)
{
    sound *s = user;
    count = count < s->bytes - s->at ? count : s->bytes - s->at;
    memcpy(out, s->data + s->at, (size_t)count);
    s->at += count;
    return count;
}

static deputy_status open_sound(sound *s)
{
    SF_VIRTUAL_IO memory = {length_of, seek_to, read_into, NULL, position_of};
    s->at = 0;
    s->file = sf_open_virtual(&memory, SFM_READ, &s->about, s);
    return s->file
               ? DEPUTY_OK
               : fail(DEPUTY_INVALID, "the WAV sound cannot be read (%s); convert it to 16-bit PCM",
                      sf_strerror(NULL));
}

/* ---- Headers that libsndfile misreads ---- */

/* Copies the start of a chunk, and gives the length that the chunk claims. */
static uint64_t read_chunk(const sound *s, const char *name, uint8_t *out, unsigned room)
{
    SF_CHUNK_INFO wanted = {.id_size = 4}, whole = {0};
    memcpy(wanted.id, name, wanted.id_size);
    const SF_CHUNK_ITERATOR *chunk = sf_get_chunk_iterator(s->file, &wanted);
    if (!chunk || sf_get_chunk_size(chunk, &whole) != 0)
        return 0;
    if (out)
        sf_get_chunk_data(chunk, &(SF_CHUNK_INFO){.data = out, .datalen = room});
    return whole.datalen;
}

/* The format says that the lowest byte is the padding, but ALSA's arecord pads with the highest. */
static bool uses_lowest_bytes(const sound *s, bool big_endian)
{
    for (sf_count_t at = big_endian ? 3 : 0; at < s->bytes; at += 4)
        if (s->data[at])
            return true;
    return false;
}

/* libsndfile lets a truncated file pass, takes a length of 0 at its word, and guesses at 24 bits in
 * 4-byte blocks. The last two are opened again as bare samples. */
static deputy_status correct_header(sound *s)
{
    sf_count_t start = s->at; /* An open sound stands at its first sample. */
    bool big_endian = memcmp(s->data, "RIFX", 4) == 0;
    uint8_t format[16] = {0};
    read_chunk(s, "fmt ", format, sizeof format);
    uint64_t length = read_chunk(s, "data", NULL, 0), left = (uint64_t)(s->bytes - start);
    if (length > left && length < UNKNOWN_LENGTH)
        return fail(DEPUTY_INVALID, "the WAV file is truncated");
    bool is_padded = read_integer(format + 14, 2, big_endian) == 24 &&
                     read_integer(format + 12, 2, big_endian) == 4 * (uint64_t)s->about.channels;
    if (length && !is_padded)
        return DEPUTY_OK;
    sf_close(s->file);
    s->data += start;
    s->bytes = (sf_count_t)(length && length < left ? length : left);
    s->is_in_low_bits = is_padded && uses_lowest_bytes(s, big_endian);
    s->about.format = SF_FORMAT_RAW | (big_endian ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE) |
                      (is_padded ? SF_FORMAT_PCM_32 : s->about.format & SF_FORMAT_SUBMASK);
    return open_sound(s);
}

/* ---- Frames ---- */

static double mean_of(const sound *s, const double *channels)
{
    double sum = 0;
    for (int i = 0; i < s->about.channels; i++)
        sum += s->is_in_low_bits
                   ? (int32_t)((uint32_t)(int32_t)(channels[i] * 0x1p31) << 8) / 0x1p31
                   : channels[i];
    return sum / s->about.channels;
}

static deputy_status read_frames(const sound *s, size_t most, wav *out)
{
    size_t channels = (size_t)s->about.channels;
    size_t wanted = (uint64_t)s->about.frames < most ? (size_t)s->about.frames : most;
    out->rate = s->about.samplerate;
    out->frames = calloc(wanted + 1, sizeof *out->frames);
    if (!out->frames)
        return fail_memory();
    double values[VALUES_A_READ];
    for (sf_count_t got = 1; got > 0 && out->frame_count < wanted;) {
        got = sf_readf_double(s->file, values, (sf_count_t)(VALUES_A_READ / channels));
        for (sf_count_t i = 0; i < got && out->frame_count < wanted; i++)
            out->frames[out->frame_count++] = mean_of(s, values + (size_t)i * channels);
    }
    return out->frame_count || !most ? DEPUTY_OK : fail(DEPUTY_INVALID, "the sound is empty");
}

deputy_status wav_parse(const void *data, size_t bytes, size_t most_frames, wav *out)
{
    *out = (wav){0};
    sound s = {.data = data, .bytes = (sf_count_t)bytes};
    deputy_status status = open_sound(&s);
    if (status == DEPUTY_OK)
        status = correct_header(&s);
    if (status == DEPUTY_OK)
        status = read_frames(&s, most_frames, out);
    if (s.file)
        sf_close(s.file);
    return status;
}
