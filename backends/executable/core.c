/* The core's services, which every file of the plug-in uses. Its entry point sets them. */
#include "wire.h"

const deputy_core *core;
