/* One loaded model: its regions, the nodes left to the host, its workers, limits and report.
 * Safe from any thread. */
#ifndef DEPUTY_SESSION_SESSION_H
#define DEPUTY_SESSION_SESSION_H

#include "journal/journal.h"
#include "options/options.h"

typedef struct session session;

typedef struct session_host {
    deputy_format format;
    const char *name; /* For the report: "LiteRT", "ONNX Runtime 1.24.2". Copied. */
    const void *api;  /* deputy_open_arguments' host_api. */
    /* Several instances of one model, over the same model bytes, claim the same subgraphs and get
     * the same regions. That is how calls overlap in a host that is not re-entrant. */
    bool shares_regions;
} session_host;

/* Checks the options, and with `strict` that each named backend can be used. `given` is copied. */
MUST_CHECK deputy_status session_create(const deputy_options *given, const session_host *host,
                                        session **out);
session *session_retain(session *s);
/* Each region holds a reference too. The last release writes the report. NULL is allowed. */
void session_release(session *s);

/* 1 for the process's first session. session_find retains, and gives NULL for one that is gone. */
int session_number(const session *s);
session *session_find(int number);

/* Has every governor look at the sensors now, since a reading has been pushed. */
void sessions_notice_readings(void);

journal *session_journal(session *s);
/* The options in force. They stay valid as long as the session, even once they are replaced. */
const options *session_options(session *s);

/* A copy of the options given so far, with every reconfiguration. */
MUST_CHECK deputy_status session_given(session *s, deputy_options **out);

/* Gives one more option, as if the program had given it at the start. That is for a host's setting
 * which shows only later. It does nothing once a subgraph has been claimed. */
MUST_CHECK deputy_status session_add_option(session *s, const char *key, const char *value);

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
/* DEPUTY_LIMIT_MISSED, saying which and by how much, unless the plans in use keep every limit. */
MUST_CHECK deputy_status session_check_limits(session *s);
MUST_CHECK deputy_status session_save_bundle(session *s, const char *path);

/* Puts `changes` over the options given so far, and plans again. If they are wrong, or cannot be
 * changed in a running session, the old ones stand. */
MUST_CHECK deputy_status session_reconfigure(session *s, const deputy_options *changes);

/* Frees the loaded plans that no call has used for `idle_ns`; the next call loads them again. */
void session_evict_idle(session *s, int64_t idle_ns);
/* What its loaded plans hold: buffers, compiled slices and workers. */
size_t session_memory_bytes(session *s);

/* For a sum over sessions, in which a worker that they share counts once. Zeroed, it is empty. */
typedef struct memory_tally {
    size_t bytes;
    size_t worker_count;
    const void *workers[64];
} memory_tally;

void session_tally_memory(session *s, memory_tally *tally);

#endif
