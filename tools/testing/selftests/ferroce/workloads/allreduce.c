// SPDX-License-Identifier: GPL-2.0
/* Sums a vector over all MPI ranks, at sizes from eager to rendezvous, and checks each element. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

#define MOST_ELEMENTS (1 << 18)

static int64_t ours[MOST_ELEMENTS], sums[MOST_ELEMENTS];

/* Differs with the size too, so that an earlier round's result cannot pass. */
static int64_t element(int elements, int index)
{
	return (int64_t)index * 1000003 + elements;
}

static void reduce_and_check(int rank, int ranks, int elements)
{
	for (int i = 0; i < elements; i++)
		ours[i] = (rank + 1) * element(elements, i);

	MPI_Allreduce(ours, sums, elements, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);

	for (int i = 0; i < elements; i++) {
		if (sums[i] != ranks * (ranks + 1) / 2 * element(elements, i)) {
			fprintf(stderr, "rank %d: sum %d of %d is wrong\n", rank, i, elements);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
	}
}

int main(int argc, char **argv)
{
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	for (int elements = 1; elements <= MOST_ELEMENTS; elements *= 8)
		reduce_and_check(rank, ranks, elements);

	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("allreduce is correct on %d ranks\n", ranks);
	MPI_Finalize();
	return 0;
}
