/* The graphs that a backend can ask the core for: parts, groups and graphs of its own making. Each
 * function is deputy_core's, and takes any view, even one that the backend put together. */
#ifndef DEPUTY_BACKEND_VIEWS_H
#define DEPUTY_BACKEND_VIEWS_H

#include <deputy/backend.h>

deputy_status views_open_part(const deputy_graph *view, uint32_t first, uint32_t count,
                              const deputy_graph **out_part);
void views_close_part(const deputy_graph *part);

deputy_status views_open_groups(const deputy_graph *view, const deputy_groups **out_groups);
deputy_status views_cut_groups(const deputy_groups *groups, uint32_t first, uint32_t count,
                               const deputy_graph **out_part, const int32_t **out_origins);
void views_close_groups(const deputy_groups *groups);

deputy_status views_open_builder(const deputy_graph *view, deputy_builder **out_builder);
int32_t views_add_tensor(deputy_builder *builder, const deputy_tensor *tensor);
void views_add_node(deputy_builder *builder, const deputy_node *node);
deputy_status views_finish_builder(deputy_builder *builder, const deputy_graph **out_graph);

#endif
