// SPDX-License-Identifier: GPL-2.0
#include "buffer.h"

#include <sys/mman.h>

#define MARGIN 256L

void buffer_adopt(struct buffer *buffer, void *data, size_t length)
{
	uint8_t *model = malloc(length + 2 * MARGIN);

	CHECK(model);
	*buffer = (struct buffer){ .data = data, .model = model + MARGIN, .length = length };
	random_fill(model, length + 2 * MARGIN);
	memcpy(buffer->data - MARGIN, model, length + 2 * MARGIN);
}

void buffer_map(struct buffer *buffer, size_t length, size_t skew)
{
	size_t page = getpagesize();
	uint8_t *map = mmap(NULL, skew + length + 2 * page, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(map != MAP_FAILED);
	buffer_adopt(buffer, map + page + skew, length);
}

void buffer_register_at(struct buffer *buffer, struct ibv_pd *pd, unsigned int access,
			uint64_t iova)
{
	if (buffer->mr)
		CHECK_OK(ibv_dereg_mr(buffer->mr));
	buffer->iova = iova;
	buffer->mr = ibv_reg_mr_iova2(pd, buffer->data, buffer->length, iova, access);
	CHECK(buffer->mr);
}

void buffer_register(struct buffer *buffer, struct ibv_pd *pd, unsigned int access)
{
	buffer_register_at(buffer, pd, access, (uintptr_t)buffer->data);
}

void buffer_refill(struct buffer *buffer, size_t offset, size_t length)
{
	random_fill(buffer->model + offset, length);
	memcpy(buffer->data + offset, buffer->model + offset, length);
}

void buffer_set_word(struct buffer *buffer, size_t offset, uint64_t value)
{
	memcpy(buffer->data + offset, &value, sizeof(value));
	model_set_word(buffer, offset, value);
}

uint64_t buffer_word(const struct buffer *buffer, size_t offset)
{
	uint64_t value;

	memcpy(&value, buffer->data + offset, sizeof(value));
	return value;
}

struct ibv_sge buffer_sge(const struct buffer *buffer, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ buffer->iova + offset, length, buffer->mr->lkey };
}

void model_copy(struct buffer *to, size_t to_offset, const struct buffer *from,
		size_t from_offset, size_t length)
{
	memcpy(to->model + to_offset, from->model + from_offset, length);
}

void model_set_word(struct buffer *buffer, size_t offset, uint64_t value)
{
	memcpy(buffer->model + offset, &value, sizeof(value));
}

void model_accept(struct buffer *buffer, size_t offset, size_t length)
{
	memcpy(buffer->model + offset, buffer->data + offset, length);
}

void buffer_verify(const struct buffer *buffer)
{
	long end = buffer->length + MARGIN, first = 0, last = 0, wrong = 0;

	if (!memcmp(buffer->data - MARGIN, buffer->model - MARGIN, end + MARGIN))
		return;
	for (long i = -MARGIN; i < end; i++) {
		if (buffer->data[i] == buffer->model[i])
			continue;
		if (!wrong++)
			first = i;
		last = i;
	}
	FAIL("%ld wrong bytes from offset %ld to %ld in a buffer of %zu",
	     wrong, first, last, buffer->length);
}
