/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A QP of each type, connected to the card, and brought to where a packet of a
 * given opcode is due. Tests spoil that packet, and show with the unspoilt one
 * that nothing else was wrong.
 */
#ifndef FERROCE_SCENE_H
#define FERROCE_SCENE_H

#include "card.h"
#include "control.h"
#include "work.h"

#define PATH_MTU 256
/* Where messages go in a buffer, and the room that receives have. */
#define TARGET 512
#define RECEIVE_BYTES 1024

/* Resets the QP that takes @opcode, and returns the packet. */
struct packet scene_open(uint8_t opcode);
/* The same without the packets that would precede it in its message. */
struct packet scene_open_abruptly(uint8_t opcode);
/* Returns a packet for the present scene, with the first PSN of the scene's message. */
struct packet scene_packet(uint8_t opcode);
/* Creates the QPs. */
void scene_init(void);
struct endpoint *scene_end(enum ibv_qp_type type);
/* Returns the next packet that the present scene's QP has sent. */
void scene_receive(struct datagram *datagram);

void send_packet(const struct packet *packet);
/* Sends @packet, and checks all that it should do. */
void expect_accepted(const struct packet *packet);
/* The next response must be this one; requests are passed over. */
const struct datagram *expect_response(uint8_t opcode, uint32_t psn, uint8_t syndrome);
/* Waits for @counter to rise by @count. No other drop counter may have moved. */
void expect_counted(const char *counter, unsigned int count);
/* The same, with no completion and no change to memory. */
void expect_dropped(const char *counter, unsigned int count);
/* Takes the counters as they are, and returns how many more drops they show. */
uint64_t accept_counters(void);
void verify_memory(void);

#endif
