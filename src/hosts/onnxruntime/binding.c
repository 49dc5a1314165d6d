#include "hosts/onnxruntime/binding.h"

static _Thread_local binding current;

binding *binding_of_thread(void)
{
    return &current;
}

int deputy_provider_bind(const deputy_options *given, bool is_idle)
{
    int created = current.session;
    current = (binding){.given = given, .is_idle = is_idle};
    return created;
}
