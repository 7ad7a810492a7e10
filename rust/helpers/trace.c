// SPDX-License-Identifier: GPL-2.0
/* Instantiates the tracepoints. */

#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include "trace.h"
