/* What is found out about backends, as the JSON that deputy.h gives. The caller frees each text. */
#ifndef DEPUTY_REPORT_BACKENDS_H
#define DEPUTY_REPORT_BACKENDS_H

#include "backend/inventory.h"
#include "probe/conform.h"
#include "probe/profile.h"

/* docs/writing-a-backend.md has the fields. */
MUST_CHECK deputy_status report_inventory(const inventory *all, char **out);
/* docs/conformance.md has the fields. */
MUST_CHECK deputy_status report_conformance(const conformance *c, char **out);
/* docs/devices.md has the fields. */
MUST_CHECK deputy_status report_device_profile(const device_profile *p, char **out);

#endif
