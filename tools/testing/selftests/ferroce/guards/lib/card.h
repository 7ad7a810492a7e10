/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A RoCE card made of packet sockets on veth1, whose other end is under the near
 * node. Its address is the near node's with CARD_HOST as the last byte.
 */
#ifndef FERROCE_CARD_H
#define FERROCE_CARD_H

#include "packet.h"

#define CARD_HOST 2

extern struct node card;

/* Also keeps the caller on one CPU, so that packets stay in order. */
void card_open(void);
void card_send(const struct datagram *datagram);
/* Sends datagrams of one length in one buffer, to be cut every @segment bytes. */
void card_send_batch(const struct datagram *datagrams, size_t count, size_t segment);
/* Returns the next packet for @qp, having checked its ICRC, pad and reserved fields. */
void card_receive(uint32_t qp, struct datagram *datagram);

#endif
