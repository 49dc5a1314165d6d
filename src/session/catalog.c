#include "session/catalog.h"

void catalog_init(catalog *c)
{
    *c = (catalog){0};
    pthread_mutex_init(&c->lock, NULL);
}

void catalog_destroy(catalog *c)
{
    for (listing *l; (l = c->listings);) {
        c->listings = l->next;
        listing_destroy(l);
    }
    listed_model_destroy(c->model);
    pthread_mutex_destroy(&c->lock);
}

deputy_status catalog_set_model(catalog *c, const deputy_graph *main_graph, const char *fingerprint)
{
    pthread_mutex_lock(&c->lock);
    deputy_status status =
        c->model ? DEPUTY_OK : listed_model_create(main_graph, fingerprint, &c->model);
    pthread_mutex_unlock(&c->lock);
    return status;
}

void catalog_add(catalog *c, listing *l)
{
    listing_sort(l);
    pthread_mutex_lock(&c->lock);
    listing **link = &c->listings;
    while (*link && (*link)->subgraph < l->subgraph)
        link = &(*link)->next;
    listing *replaced = *link && (*link)->subgraph == l->subgraph ? *link : NULL;
    l->next = replaced ? replaced->next : *link;
    *link = l;
    pthread_mutex_unlock(&c->lock);
    listing_destroy(replaced);
}

bool catalog_is_empty(catalog *c)
{
    pthread_mutex_lock(&c->lock);
    bool is_empty = !c->listings;
    pthread_mutex_unlock(&c->lock);
    return is_empty;
}
