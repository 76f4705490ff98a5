#include "windows/sockets.h"

#include <errno.h>

int win_checked(long long result) {
    if (result >= 0)
        return (int)result;
    int code = WSAGetLastError();
    errno = code == WSAEWOULDBLOCK     ? EAGAIN
            : code == WSAEADDRINUSE    ? EBUSY // msvcrt has no words for EADDRINUSE
            : code == WSAEACCES        ? EACCES
            : code == WSAEADDRNOTAVAIL ? ENXIO
                                       : EIO;
    return -1;
}

// Two datagram sockets on loopback. Each is connected to the other, and so takes nothing from anyone else.
int win_socket_pair(int ends[2]) {
    struct sockaddr_in addresses[2] = {0};
    bool is_made = true;
    for (int i = 0; i < 2; i++) {
        int size = sizeof addresses[i];
        addresses[i] = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        ends[i] = socket(AF_INET, SOCK_DGRAM, 0);
        is_made = is_made && ends[i] >= 0 && bind(ends[i], (struct sockaddr *)&addresses[i], size) == 0 &&
                  win_checked(getsockname(ends[i], (struct sockaddr *)&addresses[i], &size)) == 0;
    }
    for (int i = 0; i < 2; i++)
        is_made =
            is_made && win_checked(connect(ends[i], (struct sockaddr *)&addresses[1 - i], sizeof *addresses)) == 0;
    for (int i = 0; i < 2 && !is_made; i++)
        closesocket(ends[i]);
    return is_made ? 0 : -1;
}

int win_stop_blocking(int socket) {
    return win_checked(ioctlsocket(socket, (long)FIONBIO, &(u_long){1}));
}
