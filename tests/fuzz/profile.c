/* A device profile, with its rules and its faults. The faults are read, and never committed. */
#include "../backends/sim/profile.h"
#include "../backends/sim/faults.h"

#undef TRY
#undef COUNT_OF
#include "fuzz.h"

#include "backend/services.h"

void fuzz_profile(fuzz_input in)
{
    deputy_open_arguments arguments = {.core = &core_services,
                                       .name = "sim",
                                       .argument = write_file("./profile.json", in.data, in.bytes)};
    profile p = {0};
    injector faults = {0};
    if (succeeds(profile_load(&arguments, &p)) && p.faults)
        succeeds(faults_parse(&core_services, p.faults, &faults));
    faults_free(&faults);
    profile_free(&p);
}
