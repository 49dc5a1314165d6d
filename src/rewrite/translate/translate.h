/* Translation between TFLite and ONNX. The ports keep their layouts and types. */
#ifndef DEPUTY_REWRITE_TRANSLATE_TRANSLATE_H
#define DEPUTY_REWRITE_TRANSLATE_TRANSLATE_H

#include "rewrite/variant.h"

/* Gives the graph in the other format, or fails with DEPUTY_UNSUPPORTED at the first node that has
 * no translation. Quantised ops come out as float ops between conversions. That is how ONNX has
 * them, and integer_ops_pass makes TFLite's own of them. */
extern const rewrite_pass translate_pass;

/* Applies that pass, and then those that give the result its format's usual form. */
MUST_CHECK deputy_status translate_variant(variant *v);
/* Also takes the ops that become tensors with open shapes, which no device could have. */
MUST_CHECK deputy_status translate_for_file(variant *v);

/* `out` gets, for each node, a static text that says why it has no translation, or NULL. */
MUST_CHECK deputy_status translate_find_refusals(graph *g, const char **out);
/* Also gives the nodes that have one as a graph, which the caller releases, or NULL for none. */
MUST_CHECK deputy_status translate_find_part(graph *g, const char **out_refusals, graph **out);

#endif
