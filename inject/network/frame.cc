#include "derail/inject/network/frame.h"

#include <fmt/core.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "derail/core/bytes.h"

namespace derail {
namespace {

constexpr size_t ip_offset = offload_bytes + sizeof(ethhdr);

template <typename Header>
std::optional<Header> header_at(std::string_view frame, size_t offset) {
  Header header{};
  if (frame.size() < offset + sizeof(header)) return std::nullopt;
  std::memcpy(&header, &frame[offset], sizeof(header));
  return header;
}

uint16_t checksum_of(const iphdr& header) {
  const auto words = std::bit_cast<std::array<uint16_t, sizeof(iphdr) / 2>>(header);
  uint32_t sum = std::accumulate(words.begin(), words.end(), 0U);
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return ~sum;
}

}  // namespace

std::string host_of(int rank) {
  const uint32_t address = address_of(rank);
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

std::optional<Packet> read_packet(std::string_view frame) {
  const auto ip = header_at<iphdr>(frame, ip_offset);
  const auto is_ours = [](uint32_t address) {
    return (ntohl(address) & network_mask) == (address_of(0) & network_mask);
  };
  if (!ip || !is_ours(ip->saddr) || !is_ours(ip->daddr)) return std::nullopt;
  const auto rank_at = [](uint32_t address) { return static_cast<int>(ntohl(address) - address_of(0)); };
  const Flow ends{rank_at(ip->saddr), rank_at(ip->daddr)};
  const size_t tcp_offset = ip_offset + size_t{4} * ip->ihl;
  const auto tcp = header_at<tcphdr>(frame, tcp_offset);
  if (ip->protocol != IPPROTO_TCP || (ntohs(ip->frag_off) & IP_OFFMASK) != 0 || !tcp) return Packet{ends};
  const size_t length = frame.size() - std::min(frame.size(), tcp_offset + size_t{4} * tcp->doff);
  return Packet{{ends.from, ends.to, ntohs(tcp->source), ntohs(tcp->dest)},
                true,
                tcp->syn != 0,
                tcp->fin != 0,
                tcp->rst != 0,
                static_cast<uint32_t>(ntohl(tcp->seq) + length + tcp->syn + tcp->fin),
                tcp->ack != 0 ? std::optional(ntohl(tcp->ack_seq)) : std::nullopt};
}

std::string reset_frame(const Flow& flow, uint32_t sequence, std::optional<uint32_t> acknowledged) {
  iphdr ip{};
  ip.version = IPVERSION;
  ip.ihl = sizeof(iphdr) / 4;
  ip.tot_len = htons(sizeof(iphdr) + sizeof(tcphdr));
  ip.ttl = IPDEFTTL;
  ip.protocol = IPPROTO_TCP;
  ip.saddr = htonl(address_of(flow.from));
  ip.daddr = htonl(address_of(flow.to));
  ip.check = checksum_of(ip);
  tcphdr tcp{};
  tcp.source = htons(flow.from_port);
  tcp.dest = htons(flow.to_port);
  tcp.seq = htonl(sequence);
  tcp.ack_seq = htonl(acknowledged.value_or(0));
  tcp.doff = sizeof(tcphdr) / 4;
  tcp.rst = 1;
  tcp.ack = acknowledged ? 1 : 0;

  // Its first field leaves TCP's checksum to the device, and a veth does without.
  const std::array<uint16_t, offload_bytes / 2> offloads = {1, 0, 0, sizeof(ethhdr) + sizeof(iphdr),
                                                            offsetof(tcphdr, check)};
  const ethhdr ethernet{{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 1}, htons(ETH_P_IP)};
  return bytes_of(offloads) + bytes_of(ethernet) + bytes_of(ip) + bytes_of(tcp);
}

}  // namespace derail
