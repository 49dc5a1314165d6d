/* A network's folder, and the blob that its files are saved as. */
#ifndef DEPUTY_NEURAL_FOLDER_H
#define DEPUTY_NEURAL_FOLDER_H

#include "neural/neural.h"

deputy_status folder_create(nn_network *w);
void folder_remove(const nn_network *w); /* The folder need not exist. */

deputy_status folder_pack(const nn_network *w, void **out_blob, size_t *out_bytes);
deputy_status folder_unpack(const nn_network *w, const void *blob, size_t bytes);

#endif
