#include "derail/worker/remote_barrier.h"

#include <sys/socket.h>

#include <cstring>

#include "derail/core/bytes.h"
#include "derail/core/error.h"
#include "derail/core/local_socket.h"
#include "derail/core/protocol.h"
#include "derail/core/system.h"

namespace derail {

using protocol::Departure;

RemoteBarrier::RemoteBarrier(const std::string& socket, int rank, int attempt)
    : socket_(connect_to(socket, SOCK_SEQPACKET)), rank_(rank), attempt_(attempt) {}

void RemoteBarrier::wait(const Operation& operation, std::span<std::byte> data,
                         Barrier::Deadline deadline) const {
  do {
    const size_t size = std::min(data.size(), protocol::max_piece_bytes);
    wait_once(operation, data.first(size), deadline);
    data = data.subspan(size);
  } while (!data.empty());
}

void RemoteBarrier::wait_once(const Operation& operation, std::span<std::byte> piece,
                              Barrier::Deadline deadline) const {
  protocol::Arrival arrival{rank_,          attempt_, static_cast<uint16_t>(operation.kind),
                            operation.root, 0,        operation.bytes};
  const bool has_data = operation.kind != Operation::Kind::broadcast || operation.root == rank_;
  send_message(socket_.get(), bytes_of(arrival).append(reinterpret_cast<const char*>(piece.data()),
                                                       has_data ? piece.size() : 0));
  // The collective may be complete by the time that this arrives. Either way there is one answer.
  if (deadline && !is_readable_by(socket_.get(), *deadline)) {
    arrival.withdraws = 1;
    send_message(socket_.get(), bytes_of(arrival));
  }
  Departure departure;
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC));
  if (std::cmp_less(size, sizeof(departure))) throw Error("the connection to derail was closed");
  std::string answer(size, '\0');
  receive_message(socket_.get(), answer);
  std::memcpy(&departure, answer.data(), sizeof(departure));
  const std::string_view rest = std::string_view(answer).substr(sizeof(departure));
  if (departure.kind != Departure::Kind::met) throw_failure(decode_failure(departure.kind, rest));
  rest.copy(reinterpret_cast<char*>(piece.data()), piece.size());
}

}  // namespace derail
