# SPDX-License-Identifier: GPL-2.0
OUTPUT ?= $(CURDIR)

$(OUTPUT)/allreduce: allreduce.c
	mpicc $(CFLAGS) -o $@ $<
