// Unix sockets named by a path of any length. Who may connect is decided by the folder's permissions.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail {

// `type` is SOCK_STREAM or SOCK_SEQPACKET. The listener does not block.
ScopedFd listen_at(const Path& path, int type);
ScopedFd connect_to(const Path& path, int type);

// Two connected stream sockets.
std::pair<ScopedFd, ScopedFd> make_socket_pair();

// Sends one message, and with it a copy of `descriptor` unless that is -1. False if the peer is gone.
bool send_message(int socket, std::string_view message, int descriptor = -1);

// For a stream. Throws if the peer is gone, and raises no SIGPIPE.
void send_all(int socket, std::string_view bytes);

// Like recv(2), but also takes a descriptor that came with the message.
ssize_t receive_message(int socket, std::span<char> buffer, ScopedFd* descriptor = nullptr);

// A name that no other process can claim while the descriptor is open. Not valid if it is taken.
ScopedFd claim_name(const std::string& name);

pid_t peer_process(int socket);

}  // namespace derail
