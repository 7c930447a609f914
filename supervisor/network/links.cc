#include "derail/supervisor/network/links.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstring>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/inject/network/frame.h"
#include "derail/supervisor/process/namespaces.h"

namespace derail {
namespace {

// A ring, because an ordinary user cannot give a socket a buffer that holds a window of TCP.
constexpr unsigned slot_bytes = 32768;
constexpr unsigned slots = 1024;
constexpr uint32_t largest_segment = 32000;

std::string attribute(uint16_t type, const std::string& payload) {
  std::string bytes = bytes_of(rtattr{static_cast<uint16_t>(RTA_LENGTH(payload.size())), type}) + payload;
  bytes.resize(RTA_ALIGN(bytes.size()));
  return bytes;
}

// All tasks have one hardware address and ask for no other, so there is no table of neighbours to overflow.
void make_pair(const std::string& far_name, int far_namespace) {
  const std::string far = bytes_of(ifinfomsg{}) + attribute(IFLA_IFNAME, far_name + '\0') +
                          attribute(IFLA_NET_NS_FD, bytes_of(far_namespace));
  const std::string body =
      bytes_of(ifinfomsg{}) + attribute(IFLA_IFNAME, std::string(Links::interface) + '\0') +
      attribute(IFLA_ADDRESS, std::string("\2\0\0\0\0\1", ETH_ALEN)) +
      attribute(IFLA_GSO_MAX_SIZE, bytes_of(largest_segment)) +
      attribute(IFLA_LINKINFO, attribute(IFLA_INFO_KIND, "veth") +
                                   attribute(IFLA_INFO_DATA, attribute(VETH_INFO_PEER, far)));
  const nlmsghdr header{static_cast<uint32_t>(NLMSG_LENGTH(body.size())), RTM_NEWLINK,
                        NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL};
  const ScopedFd kernel(checked(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "make a socket"));
  write_all(kernel.get(), bytes_of(header) + body, "the kernel");
  std::pair<nlmsghdr, nlmsgerr> answer{};
  checked(recv(kernel.get(), &answer, sizeof(answer), 0), "hear from the kernel");
  if (answer.second.error != 0) throw SystemError("make a veth pair", "", -answer.second.error);
}

// Returns its index.
int bring_up(const std::string& name, std::optional<uint32_t> address) {
  const ScopedFd fd(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const auto set_address = [&](unsigned long what, uint32_t value) {
    const sockaddr_in given{AF_INET, 0, {htonl(value)}, {}};
    std::memcpy(&request.ifr_addr, &given, sizeof(given));
    checked(ioctl(fd.get(), what, &request), "give an address to", name);
  };
  if (address) {
    set_address(SIOCSIFADDR, *address);
    set_address(SIOCSIFNETMASK, network_mask);
  }
  request.ifr_flags = IFF_UP | IFF_NOARP;
  checked(ioctl(fd.get(), SIOCSIFFLAGS, &request), "bring up", name);
  return static_cast<int>(if_nametoindex(name.c_str()));
}

ScopedFd own_namespace() { return open_file("/proc/self/ns/net", O_RDONLY); }

}  // namespace

Links::Links(size_t tasks) {
  enter_namespaces({.network = true});
  const ScopedFd home = own_namespace();
  for (int rank = 0; std::cmp_less(rank, tasks); ++rank) add(rank, home.get());
  open_ring();
}

Links::~Links() { munmap(ring_, size_t{slot_bytes} * slots); }

void Links::add(int rank, int home) {
  const std::string far_name = fmt::format("task{}", rank);
  enter_namespaces({.network = true});
  namespaces_.push_back(own_namespace());
  make_pair(far_name, home);
  bring_up(interface, address_of(rank));
  checked(setns(home, CLONE_NEWNET), "leave a task's network");
  ends_.push_back(bring_up(far_name, std::nullopt));
}

void Links::open_ring() {
  socket_.reset(checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_IP)), "make a packet socket"));
  const auto set = [&](int option, const auto& value) {
    checked(setsockopt(socket_.get(), SOL_PACKET, option, &value, sizeof(value)), "set up a packet socket");
  };
  set(PACKET_VERSION, int{TPACKET_V2});
  set(PACKET_VNET_HDR, 1);
  set(PACKET_RX_RING, tpacket_req{slot_bytes, slots, slot_bytes, slots});
  void* ring =
      mmap(nullptr, size_t{slot_bytes} * slots, PROT_READ | PROT_WRITE, MAP_SHARED, socket_.get(), 0);
  if (ring == MAP_FAILED) throw_errno("map a ring of packets");
  madvise(ring, size_t{slot_bytes} * slots, MADV_DONTFORK);
  ring_ = static_cast<char*>(ring);
}

void Links::enter(int rank) const {
  if (std::cmp_greater_equal(rank, namespaces_.size()))
    throw Error("a task that is added later has no network");
  checked(setns(namespaces_[rank].get(), CLONE_NEWNET), "enter the task's network");
}

void Links::receive(const std::function<void(std::string_view)>& on_frame) {
  for (unsigned count = 0; count < slots; ++count, next_ = (next_ + 1) % slots) {
    char* slot = ring_ + next_ * slot_bytes;
    auto& header = *reinterpret_cast<tpacket2_hdr*>(slot);
    const std::atomic_ref status(header.tp_status);
    if ((status.load() & TP_STATUS_USER) == 0) return;
    if (header.tp_snaplen == header.tp_len)
      on_frame({slot + header.tp_mac - offload_bytes, header.tp_len + offload_bytes});
    status = TP_STATUS_KERNEL;
  }
}

void Links::send(int rank, std::string_view frame) const {
  if (rank < 0 || std::cmp_greater_equal(rank, ends_.size())) return;
  const sockaddr_ll to{AF_PACKET, htons(ETH_P_IP), ends_[rank]};
  sendto(socket_.get(), frame.data(), frame.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&to),
         sizeof(to));
}

}  // namespace derail
