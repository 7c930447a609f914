#include "derail/core/local_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "derail/core/error.h"

namespace derail {
namespace {

// An address holds about 100 bytes. A longer path is reached through a descriptor of its folder.
class Address {
 public:
  explicit Address(const Path& path) {
    std::string name = path;
    if (name.size() >= sizeof(address_.sun_path)) {
      folder_ = open_file(path.parent_path(), O_PATH | O_DIRECTORY);
      name = fmt::format("/proc/self/fd/{}/{}", folder_.get(), path.filename().native());
    }
    name.copy(address_.sun_path, sizeof(address_.sun_path) - 1);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }

 private:
  sockaddr_un address_{AF_UNIX, {}};
  ScopedFd folder_;
};

struct DescriptorSpace {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

ScopedFd listen_at(const Path& path, int type) {
  ScopedFd fd(checked(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  checked(bind(fd.get(), Address(path).get(), sizeof(sockaddr_un)), "bind", path.native());
  checked(listen(fd.get(), SOMAXCONN), "listen at", path.native());
  return fd;
}

ScopedFd connect_to(const Path& path, int type) {
  ScopedFd fd(checked(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "make a socket"));
  const Address address(path);
  checked(TEMP_FAILURE_RETRY(connect(fd.get(), address.get(), sizeof(sockaddr_un))), "connect to",
          path.native());
  return fd;
}

std::pair<ScopedFd, ScopedFd> make_socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  return {ScopedFd(ends[0]), ScopedFd(ends[1])};
}

bool send_message(int socket, std::string_view message, int descriptor) {
  iovec data{const_cast<char*>(message.data()), message.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  DescriptorSpace space;
  if (descriptor >= 0) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = space.bytes.size();
    cmsghdr* control = CMSG_FIRSTHDR(&header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof(int));
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) >= 0;
}

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty())
    bytes.remove_prefix(
        checked(TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL)), "send"));
}

ssize_t receive_message(int socket, std::span<char> buffer, ScopedFd* descriptor) {
  iovec data{buffer.data(), buffer.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  DescriptorSpace space;
  if (descriptor != nullptr) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = space.bytes.size();
  }
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
  const cmsghdr* control = size >= 0 ? CMSG_FIRSTHDR(&header) : nullptr;
  if (descriptor != nullptr && control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control), sizeof(int));
    descriptor->reset(fd);
  }
  return size;
}

// It lies in the abstract namespace: nothing listens there, and it goes with its owner.
ScopedFd claim_name(const std::string& name) {
  ScopedFd fd(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_un address{AF_UNIX, {}};
  ("derail-" + name).copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ? std::move(fd)
                                                                                           : ScopedFd();
}

pid_t peer_process(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  checked(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify a socket's peer");
  return peer.pid;
}

}  // namespace derail
