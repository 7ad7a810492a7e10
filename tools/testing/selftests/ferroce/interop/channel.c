// SPDX-License-Identifier: GPL-2.0
/* The TCP connection that keeps the two sides of an exchange in step. */

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "exchange.h"

#define PORT "18600"

static const int on = 1;
/* Longer than the other side's patience, so that the side at fault reports. */
static const struct timeval timeout = { .tv_sec = 2 * PATIENCE_SECONDS };

static int stream_socket(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM, 0);

	expect(fd >= 0, "socket: %m");
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

static int accept_one(const struct addrinfo *address)
{
	int listener = stream_socket(address);
	int fd;

	expect(!bind(listener, address->ai_addr, address->ai_addrlen), "bind: %m");
	expect(!listen(listener, 1), "listen: %m");
	fd = accept(listener, NULL, NULL);
	expect(fd >= 0, "accept: %m");
	close(listener);
	return fd;
}

static int connect_when_listening(const struct addrinfo *address)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;

	for (;;) {
		int fd = stream_socket(address);

		if (!connect(fd, address->ai_addr, address->ai_addrlen))
			return fd;
		expect(time(NULL) < deadline, "connect: %m");
		close(fd);
		usleep(50000);
	}
}

int channel_open(const char *local, const char *peer, bool listening)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	const char *host = listening ? local : peer;
	struct addrinfo *address;
	int fd;

	expect(!getaddrinfo(host, PORT, &hints, &address), "%s is not an address", host);
	fd = listening ? accept_one(address) : connect_when_listening(address);
	freeaddrinfo(address);
	return fd;
}

void channel_swap(int channel, const void *ours, void *theirs, size_t bytes)
{
	expect(send(channel, ours, bytes, MSG_NOSIGNAL) == (ssize_t)bytes &&
	       recv(channel, theirs, bytes, MSG_WAITALL) == (ssize_t)bytes,
	       "the other side has stopped");
}

/* Returns once the other side has come this far too. */
void channel_meet(int channel)
{
	char token = 0;

	channel_swap(channel, &token, &token, sizeof(token));
}
