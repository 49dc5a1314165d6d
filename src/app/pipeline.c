/* Asynchronous runs. Each of a few threads makes whole calls, and the executor locks only devices,
 * so one request uses the NPU while the one before it finishes on the CPU. */
#include "app/pipeline.h"

#include "app/arguments.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef enum stage {
    STAGE_QUEUED,
    STAGE_RUNNING,
    STAGE_ANSWERED, /* It waits for an earlier request to finish. */
    STAGE_FINISHED,
    STAGE_COLLECTED,
} stage;

struct deputy_request {
    pipeline *pipeline;
    deputy_request *next;
    stage stage;
    inference call;
    deputy_status status;
    char message[MESSAGE_SIZE];
};

/* It lives until its model is closed and its last request is released. */
struct pipeline {
    unsigned fork_count;
    pthread_mutex_t lock; /* Guards the rest, and the requests. */
    pthread_cond_t has_work, has_finished;
    int references;
    bool closing;
    deputy_request *unfinished, **end; /* The list is in order of submission. */
    int queued;
    int uncollected; /* While there are any, the pipe holds one byte. */
    int pipe[2];
    int thread_count, idle_threads;
    pthread_t threads[MAX_IN_FLIGHT];
};

static void unlock_and_release(pipeline *p)
{
    bool last = --p->references == 0;
    pthread_mutex_unlock(&p->lock);
    if (!last)
        return;
    close(p->pipe[0]);
    close(p->pipe[1]);
    pthread_cond_destroy(&p->has_work);
    pthread_cond_destroy(&p->has_finished);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

static void finish(pipeline *p, deputy_request **link)
{
    deputy_request *r = *link;
    *link = r->next;
    if (!r->next)
        p->end = link;
    r->stage = STAGE_FINISHED;
    if (p->uncollected++ == 0)
        system_write_quietly(p->pipe[1], "", 1);
    pthread_cond_broadcast(&p->has_finished);
}

static void collect(pipeline *p, deputy_request *r)
{
    char byte;
    if (r->stage == STAGE_FINISHED && --p->uncollected == 0)
        while (read(p->pipe[0], &byte, 1) > 0)
            continue;
    r->stage = STAGE_COLLECTED;
}

static void cancel(pipeline *p, deputy_request *r, const char *why)
{
    deputy_request **link = &p->unfinished;
    while (*link != r)
        link = &(*link)->next;
    r->status = DEPUTY_CANCELLED;
    text_format(r->message, sizeof r->message, "%s", why);
    p->queued--;
    finish(p, link);
}

static deputy_request *first_queued(pipeline *p)
{
    deputy_request *r = p->unfinished;
    while (r && r->stage != STAGE_QUEUED)
        r = r->next;
    return r;
}

static void *serve(void *argument)
{
    pipeline *p = argument;
    pthread_mutex_lock(&p->lock);
    while (!p->closing) {
        deputy_request *r = first_queued(p);
        if (!r) {
            clock_wait(&p->has_work, &p->lock, NEVER);
            continue;
        }
        r->stage = STAGE_RUNNING;
        p->queued--;
        p->idle_threads--;
        pthread_mutex_unlock(&p->lock);
        r->status = inference_run(&r->call);
        if (r->status != DEPUTY_OK)
            text_format(r->message, sizeof r->message, "%s", status_message());
        pthread_mutex_lock(&p->lock);
        p->idle_threads++;
        r->stage = STAGE_ANSWERED;
        while (p->unfinished && p->unfinished->stage == STAGE_ANSWERED)
            finish(p, &p->unfinished);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

deputy_status pipeline_create(pipeline **out)
{
    pipeline *p = calloc(1, sizeof *p);
    if (!p)
        return fail_memory();
    if (pipe2(p->pipe, O_CLOEXEC | O_NONBLOCK) != 0) {
        deputy_status status = fail_errno("cannot make a pipe");
        free(p);
        return status;
    }
    p->fork_count = system_fork_count();
    p->references = 1;
    p->end = &p->unfinished;
    pthread_mutex_init(&p->lock, NULL);
    clock_init_condition(&p->has_work);
    clock_init_condition(&p->has_finished);
    *out = p;
    return DEPUTY_OK;
}

deputy_status pipeline_close(pipeline *p)
{
    if (!p)
        return DEPUTY_OK;
    pthread_mutex_lock(&p->lock);
    deputy_status status = p->queued ? DEPUTY_CANCELLED : DEPUTY_OK;
    for (deputy_request *r; (r = first_queued(p));)
        cancel(p, r, "the model was closed before the request started");
    p->closing = true;
    pthread_cond_broadcast(&p->has_work);
    pthread_mutex_unlock(&p->lock);
    for (int i = 0; i < p->thread_count; i++)
        pthread_join(p->threads[i], NULL);
    pthread_mutex_lock(&p->lock);
    unlock_and_release(p);
    return status;
}

static deputy_status enqueue(pipeline *p, deputy_request *r, int width)
{
    if (p->queued >= p->idle_threads && p->thread_count < width) {
        deputy_status status =
            system_start_thread(&p->threads[p->thread_count], "deputy-run", serve, p);
        if (status == DEPUTY_OK) {
            p->thread_count++;
            p->idle_threads++;
        } else if (p->thread_count == 0) {
            return status;
        }
    }
    r->pipeline = p;
    p->references++;
    *p->end = r;
    p->end = &r->next;
    p->queued++;
    pthread_cond_signal(&p->has_work);
    return DEPUTY_OK;
}

deputy_status pipeline_submit(pipeline *p, inference *call, int width, deputy_request **out)
{
    deputy_request *r = calloc(1, sizeof *r);
    deputy_status status = r ? DEPUTY_OK : fail_memory();
    if (r) {
        r->call = *call;
        pthread_mutex_lock(&p->lock);
        status = enqueue(p, r, width);
        pthread_mutex_unlock(&p->lock);
    }
    if (status != DEPUTY_OK) {
        inference_close(call);
        free(r);
        return status;
    }
    *out = r;
    return DEPUTY_OK;
}

int pipeline_descriptor(const pipeline *p)
{
    return p->pipe[0];
}

/* Takes the pipeline's lock, unless it fails. */
static deputy_status lock_request(deputy_request *r)
{
    if (!r)
        return fail(DEPUTY_INVALID, "the request is NULL");
    if (r->pipeline->fork_count != system_fork_count())
        return fail(DEPUTY_INVALID, "the request was made before a fork");
    pthread_mutex_lock(&r->pipeline->lock);
    return DEPUTY_OK;
}

static bool wait_until(deputy_request *r, int64_t deadline)
{
    pipeline *p = r->pipeline;
    while (r->stage < STAGE_FINISHED && clock_now() < deadline)
        clock_wait(&p->has_finished, &p->lock, deadline);
    if (r->stage < STAGE_FINISHED)
        return false;
    collect(p, r);
    return true;
}

deputy_status deputy_request_wait(deputy_request *request, int timeout_ms)
{
    TRY(lock_request(request));
    bool finished = wait_until(request, deadline_after(timeout_ms));
    pthread_mutex_unlock(&request->pipeline->lock);
    if (!finished)
        return fail(DEPUTY_TIMEOUT, "the request has not finished");
    return request->status == DEPUTY_OK ? DEPUTY_OK : fail(request->status, "%s", request->message);
}

deputy_status deputy_request_cancel(deputy_request *request)
{
    TRY(lock_request(request));
    stage was = request->stage;
    if (was == STAGE_QUEUED)
        cancel(request->pipeline, request, "the request was cancelled");
    pthread_mutex_unlock(&request->pipeline->lock);
    if (was >= STAGE_FINISHED)
        return fail(DEPUTY_INVALID, "the request has already finished");
    return was == STAGE_QUEUED ? DEPUTY_OK : fail(DEPUTY_BUSY, "the request has already started");
}

int deputy_request_version(deputy_request *request)
{
    if (lock_request(request) != DEPUTY_OK)
        return 0;
    int number = request->stage >= STAGE_FINISHED ? request->call.version_number : 0;
    pthread_mutex_unlock(&request->pipeline->lock);
    return number;
}

void deputy_request_release(deputy_request *request)
{
    if (!request || lock_request(request) != DEPUTY_OK)
        return;
    if (request->stage == STAGE_QUEUED)
        cancel(request->pipeline, request, "");
    wait_until(request, NEVER);
    unlock_and_release(request->pipeline);
    inference_close(&request->call);
    free(request);
}
