// POSIX sockets, for the sources that use them. In those every descriptor is a socket, and so a pipe is a pair of them.
// Windows keeps its handles within 32 bits, so an int holds one.
#ifndef NIB_APPS_WINDOWS_SOCKETS_H
#define NIB_APPS_WINDOWS_SOCKETS_H

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <ws2tcpip.h>

#include "windows/posix.h"

// Windows has no small limit on open sockets.
typedef unsigned long long rlim_t;
struct rlimit {
    rlim_t rlim_cur, rlim_max;
};
#define getrlimit(which, limit) (*(limit) = (struct rlimit){.rlim_cur = ~0ULL, .rlim_max = ~0ULL}, 0)
#define setrlimit(which, limit) 0

// Passes on a call's result, and if that is negative sets errno.
int win_checked(long long result);
int win_socket_pair(int ends[2]);
int win_stop_blocking(int socket);

// libmicrohttpd's sockets never block.
#define MSG_DONTWAIT 0
#define SHUT_RDWR SD_BOTH

#define socket(...) win_checked((long long)socket(__VA_ARGS__))
#define bind(...) win_checked(bind(__VA_ARGS__))
#define listen(...) win_checked(listen(__VA_ARGS__))
#define recv(...) win_checked(recv(__VA_ARGS__))
// The only option is SO_REUSEADDR, which here is not needed, and would let two servers have one port.
#define setsockopt(socket, level, name, value, size) ((void)(value), 0)
#define read(socket, bytes, size) recv(socket, bytes, size, 0)
#define write(socket, bytes, size) send(socket, bytes, size, 0)
#define close(socket) closesocket(socket)
#define poll WSAPoll
#define pipe win_socket_pair
#define fcntl(socket, command, flags) win_stop_blocking(socket)

#endif
