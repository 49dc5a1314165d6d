/* The recipes that backends offer, and the targets that come of them. A backend lists them in its
 * capabilities' extension, as docs/rewrites.md describes. */
#ifndef DEPUTY_RUN_RECIPES_H
#define DEPUTY_RUN_RECIPES_H

#include "graph/groups.h"
#include "run/targets.h"

/* Puts a target after the plain one for each recipe that changes the graph, and one that
 * quantises, as far as the options allow. Their `changes` belong to the grouping. */
MUST_CHECK deputy_status recipes_add_targets(const environment *env, target_table *table,
                                             grouping *gs);

/* Whether the recipe changes answers by leaving out the rounding between nodes. No node's own error
 * shows that, so moving some of the nodes is no cure for it. */
bool recipes_skip_rounding(const rewrite_recipe *recipe);
/* Whether the group may get weights that were rounded again, which is a loss and no defect. */
bool recipes_round_weights(const target *t, uint32_t g);
/* About how much memory the group's weights take on the target. */
size_t recipes_weight_bytes(const target *t, const grouping *gs, uint32_t g);

/* A quick look at whether any of a backend's recipes would change a model. */
bool recipes_may_change(const deputy_capabilities *about, graph *model);

#endif
