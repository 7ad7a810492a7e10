/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two devices for a test to take apart: the near node in the caller's namespace
 * and the far one in a namespace of its own, joined by veth.
 */
#ifndef FERROCE_RIG_H
#define FERROCE_RIG_H

#include "control.h"

#define RIG_NEAR_NETDEV "rig0"
#define RIG_FAR_NETDEV "rig1"

/* Makes whatever is missing and finds the nodes, but does not open them. */
void rig_build(void);
void rig_delete_netdevs(void);
/* The namespace goes once every process that knew it has called this. */
void rig_release_namespace(void);
void rig_await_removal(const struct node *node);
void rig_dismantle(void);

#endif
