/* One loaded model: its regions, the nodes left to the host, its workers, limits and report.
 * Safe from any thread. */
#ifndef DEPUTY_SESSION_SESSION_H
#define DEPUTY_SESSION_SESSION_H

#include "journal/journal.h"
#include "options/options.h"
#include "session/memory_tally.h"
#include "session/parts.h"

#include <jansson.h>

typedef struct session session;
struct graph;

/* Wants a model's graphs, and no plan for them. */
typedef struct graph_reader {
    /* Is shown each subgraph that the host offers, and perhaps again. `refusals` says for each node
     * why it must stay with the host, or is NULL there, and lasts as long as the graph. */
    deputy_status (*take)(struct graph_reader *self, int subgraph, struct graph *g,
                          const char *const *refusals);
} graph_reader;

typedef struct session_host {
    deputy_format format;
    const char *name; /* For the report: "LiteRT", "ONNX Runtime 1.24.2". Copied. */
    const void *api;  /* deputy_open_arguments' host_api. */
    /* Several instances of one model, over the same model bytes, claim the same subgraphs and get
     * the same regions. That is how calls overlap in a host that is not re-entrant. */
    bool shares_regions;
    graph_reader *reader; /* Unless it is NULL, the session claims nothing. It is borrowed. */
} session_host;

/* Checks the options, and with `strict` that each named backend can be used. `given` is copied. */
MUST_CHECK deputy_status session_create(const deputy_options *given, const session_host *host,
                                        session **out);
session *session_retain(session *s);
/* Each region holds a reference too. The last release writes the report. NULL is allowed. */
void session_release(session *s);
/* The same two, for a delegate or a provider. */
session *session_retain_for_host(session *s);
void session_release_for_host(session *s);

/* 1 for the process's first session. session_find retains, and gives NULL for one that is gone. */
int session_number(const session *s);
session *session_find(int number);
/* As deputy_session_list. */
size_t session_list(int *out_numbers, size_t room);

/* Has every governor look at the sensors now, since a reading has been pushed. */
void session_notice_readings(void);

journal *session_journal(session *s);
/* The options that the model began with. They last as long as the session, and are right for every
 * option that cannot change. */
const options *session_options(session *s);
/* The options in force, which the caller releases. */
const options *session_hold_options(session *s);

/* A copy of the options given so far, with every reconfiguration. */
MUST_CHECK deputy_status session_given(session *s, deputy_options **out);

/* Gives one more option, as if the program had given it at the start. That is for a host's setting
 * which shows only later. It does nothing once a subgraph has been claimed. */
MUST_CHECK deputy_status session_add_option(session *s, const char *key, const char *value);
/* Likewise gives `model_name` the name of this file, unless it has a value. */
MUST_CHECK deputy_status session_name_after(session *s, const char *path);

/* Waits until nothing is being tuned or loaded: DEPUTY_TIMEOUT if `deadline` comes first. A
 * region is tuned only after its first call. */
MUST_CHECK deputy_status session_wait(session *s, int64_t deadline);
/* What the tuner is doing, for a progress line; "" when it is idle. */
void session_progress(session *s, char *out, size_t size);

/* Asks each backend which nodes it accepts, for the report, and tunes nothing. It uses the shapes
 * of each region's latest call, or else the declared ones. */
MUST_CHECK deputy_status session_inspect(session *s);

/* The JSON report, as a new reference. */
MUST_CHECK deputy_status session_report(session *s, json_t **out);
/* Writes whichever of the report, the trace and the metrics the options ask for. */
void session_write_files(session *s);
/* Under `deputy exec`, brings the line that it will print up to date. The above does so too. */
void session_write_exit_line(session *s);
/* DEPUTY_LIMIT_MISSED, saying which and by how much, unless the plans in use keep every limit. */
MUST_CHECK deputy_status session_check_limits(session *s);
MUST_CHECK deputy_status session_save_bundle(session *s, const char *path);

/* Puts `changes` over the options given so far, and plans again. If they are wrong, or cannot be
 * changed in a running session, the old ones stand. */
MUST_CHECK deputy_status session_reconfigure(session *s, const deputy_options *changes);

/* Frees the loaded plans that no call has used for `idle_ns`; the next call loads them again. */
void session_evict_idle(session *s, int64_t idle_ns);
/* Adds what its loaded plans hold: buffers, compiled slices and workers. */
void session_tally_memory(session *s, memory_tally *tally);

/* ---- For claims and regions ---- */

const session_parts *session_parts_of(const session *s);
const session_host *session_host_of(const session *s);
struct jobs *session_jobs(session *s);
struct shadow *session_shadow(session *s);

/* Lets the model choose sections of the config file. Only the first call counts. */
MUST_CHECK deputy_status session_identify(session *s, const char *fingerprint);
/* Opens the session that a candidate runs in, or replaces its options. With the shadow's lock. */
MUST_CHECK deputy_status session_configure_shadow(session *s, const deputy_options *given);

/* Whether this process was forked while the session was in use. Then its workers, threads and locks
 * are the parent's, and only its standbys may be used. The second function says so, once. */
bool session_is_inherited(const session *s);
void session_warn_if_inherited(session *s);

#endif
