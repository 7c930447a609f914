// What passes between tasks: a virtio-net header for the offloads, an Ethernet header, and an IPv4 packet.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace derail {

inline constexpr size_t offload_bytes = 10;

// In 198.18.0.0/16, which is set aside for tests of networks.
inline constexpr uint32_t network_mask = 0xffff0000;
inline uint32_t address_of(int rank) { return 0xc6120001 + rank; }
std::string host_of(int rank);

// One direction of a TCP connection, or with no ports of any traffic.
struct Flow {
  int from = 0;  // Ranks.
  int to = 0;
  uint16_t from_port = 0;
  uint16_t to_port = 0;

  Flow reversed() const { return {to, from, to_port, from_port}; }
  auto operator<=>(const Flow&) const = default;
};

struct Packet {
  Flow flow;
  bool is_tcp = false;
  bool opens = false;   // SYN.
  bool closes = false;  // FIN.
  bool resets = false;
  uint32_t next = 0;  // The sequence number that follows it.
  std::optional<uint32_t> acknowledged;
};

// Nothing unless it goes from one task's address to another's.
std::optional<Packet> read_packet(std::string_view frame);

std::string reset_frame(const Flow& flow, uint32_t sequence, std::optional<uint32_t> acknowledged);

}  // namespace derail
