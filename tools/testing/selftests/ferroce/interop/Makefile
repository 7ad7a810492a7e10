# SPDX-License-Identifier: GPL-2.0
OUTPUT ?= $(CURDIR)

$(OUTPUT)/exchange: exchange.c channel.c endpoint.c operations.c exchange.h
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -libverbs
