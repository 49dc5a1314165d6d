/* What a profile's rules say about a node. */
#ifndef DEPUTY_SIM_RULES_H
#define DEPUTY_SIM_RULES_H

#include "profile.h"

/* A node in its setting. */
typedef struct subject {
    const deputy_core *core;
    const deputy_graph *graph;
    const deputy_node *node;
    deputy_op_info info;
    const char *mode;
} subject;

subject subject_of(const deputy_core *core, const deputy_graph *graph, uint32_t n,
                   const char *mode_name);
/* The input that the node works on, which is not the first for every op. It may be NULL. */
const deputy_tensor *subject_data(const subject *s);

/* Parameters that mean the same in both formats. Each is NaN for a node that has no such thing. */
double parameter_output_channels(const subject *s);
double parameter_pixels(const subject *s);
/* NULL if there is no such parameter. */
typedef double parameter(const subject *s);
parameter *parameter_named(const char *name);

/* Checks the form of a rule's "when" or "limits", which may be NULL. */
deputy_status rules_check_conditions(const deputy_core *core, const char *where, const char *key,
                                     json_t *conditions);
/* The figures of the rules that match, each from the last rule to give it. */
rule rules_combine(const processor *on, const subject *s);
void rules_judge(const profile *p, const subject *s, deputy_verdict *out);

#endif
