/* The old name of region_shape, until the tuner has switched. */
#include "run/region_shape.h"
#include "tune/tuning.h"

deputy_status shape_region(const environment *env, backend *cpu, graph *region,
                           const sample *inputs, graph **out)
{
    return region_shape(env, cpu, region, inputs, out);
}
