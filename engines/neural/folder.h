/* A compiled slice's own folder, and the blob that its files are saved as. */
#ifndef DEPUTY_NEURAL_FOLDER_H
#define DEPUTY_NEURAL_FOLDER_H

#include <deputy/backend.h>

#define NN_PATH_SIZE 1024

typedef struct nn_folder {
    const deputy_core *core;
    char path[NN_PATH_SIZE]; /* It is "" until the folder is made. */
} nn_folder;

deputy_status folder_create(const deputy_core *core, nn_folder *f);
void folder_remove(const nn_folder *f); /* It may be zeroed. */

/* Whole files. The caller frees what is read. */
deputy_status folder_write_file(const nn_folder *f, const char *name, const void *data,
                                size_t bytes);
deputy_status folder_read_file(const nn_folder *f, const char *name, void **out, size_t *out_bytes);

deputy_status folder_pack(const nn_folder *f, void **out_blob, size_t *out_bytes);
deputy_status folder_unpack(const nn_folder *f, const void *blob, size_t bytes);

#endif
