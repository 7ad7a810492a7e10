/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Registered memory beside a model of what it should hold. The model covers a
 * margin on both sides, so one comparison finds missing and stray bytes alike.
 */
#ifndef FERROCE_BUFFER_H
#define FERROCE_BUFFER_H

#include "arrival.h"
#include "node.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE)

struct buffer {
	uint8_t *data;
	uint8_t *model;
	size_t length;
	uint64_t iova;
	struct ibv_mr *mr;
};

/* Takes @length bytes at @data, which must have a page mapped on each side. */
void buffer_adopt(struct buffer *buffer, void *data, size_t length);
/* Maps random bytes that start @skew bytes into a page. */
void buffer_map(struct buffer *buffer, size_t length, size_t skew);
/* Both replace the buffer's earlier registration, if any. */
void buffer_register(struct buffer *buffer, struct ibv_pd *pd, unsigned int access);
void buffer_register_at(struct buffer *buffer, struct ibv_pd *pd, unsigned int access,
			uint64_t iova);

void buffer_refill(struct buffer *buffer, size_t offset, size_t length);
void buffer_set_word(struct buffer *buffer, size_t offset, uint64_t value);
uint64_t buffer_word(const struct buffer *buffer, size_t offset);
struct ibv_sge buffer_sge(const struct buffer *buffer, size_t offset, uint32_t length);

void model_copy(struct buffer *to, size_t to_offset, const struct buffer *from,
		size_t from_offset, size_t length);
void model_set_word(struct buffer *buffer, size_t offset, uint64_t value);
/* Accepts whatever these bytes now hold. */
void model_accept(struct buffer *buffer, size_t offset, size_t length);
void buffer_verify(const struct buffer *buffer);

#endif
