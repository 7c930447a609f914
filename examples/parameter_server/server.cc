#include <grpcpp/server_builder.h>

#include <condition_variable>

#include "client.h"
#include "derail/worker/worker.h"
#include "examples/parameter_server/tables.grpc.pb.h"
#include "shard.h"

namespace parameter_server {
namespace {

using grpc::ServerContext;
using grpc::Status;

class Server : public wire::Tables::Service {
 public:
  Server(Mode mode, size_t trainers, Shard shard)
      : mode_(mode), trainers_(trainers), shard_(std::move(shard)) {}

  Status Pull(ServerContext* call, const wire::PullRequest* request, wire::Values* answer) override {
    std::unique_lock lock(mutex_);
    const auto limit = std::min(call->deadline(), std::chrono::system_clock::now() + std::chrono::hours(24));
    if (!applied_.wait_until(lock, limit,
                             [&] { return mode_ != Mode::sync || step_ >= request->after_step(); }))
      return {grpc::DEADLINE_EXCEEDED, "another trainer has not sent its gradients"};
    for (const int64_t key : request->keys()) answer->add_values(shard_.weight(key));
    return Status::OK;
  }

  Status Push(ServerContext* /*call*/, const wire::PushRequest* request, wire::Done* /*answer*/) override {
    const wire::Values& sent = request->gradients();
    if (sent.keys_size() != sent.values_size()) return {grpc::INVALID_ARGUMENT, "each key needs a value"};
    const std::lock_guard lock(mutex_);
    Values& gradients = waiting_[request->trainer()];
    for (int index = 0; index < sent.keys_size(); ++index) gradients[sent.keys(index)] = sent.values(index);
    if (mode_ == Mode::sync && waiting_.size() < trainers_) return Status::OK;
    // In the order of the trainers, so that every run rounds alike.
    for (const auto& [trainer, values] : std::exchange(waiting_, {})) shard_.apply(values, request->step());
    step_ = request->step();
    applied_.notify_all();
    return Status::OK;
  }

  Status Save(ServerContext* /*call*/, const wire::SaveRequest* request, wire::Done* /*answer*/) override {
    return on_disk([&] { shard_.save(request->folder(), request->part(), request->since_step()); });
  }

  Status Load(ServerContext* /*call*/, const wire::LoadRequest* request, wire::Done* /*answer*/) override {
    return on_disk([&] {
      shard_.load(request->folder());
      step_ = request->step();
    });
  }

 private:
  Status on_disk(const std::function<void()>& work) {
    const std::lock_guard lock(mutex_);
    try {
      work();
      return Status::OK;
    } catch (const std::exception& error) {
      return {grpc::INTERNAL, error.what()};
    }
  }

  Mode mode_;
  size_t trainers_;
  std::mutex mutex_;
  std::condition_variable applied_;
  Shard shard_;
  std::map<int, Values> waiting_;  // By trainer.
  int64_t step_ = 0;
};

}  // namespace

void serve(const Options& options) {
  const derail::Worker& worker = derail::Worker::current();
  const std::vector<std::string> addresses = server_addresses();
  const int index = worker.rank() - worker.world_size();  // The services come last.
  if (index < 0) throw derail::Error("a server's role needs `service: true`");
  Server service(options.mode, worker.world_size(), Shard(index, static_cast<int>(addresses.size())));
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort(addresses.at(index), grpc::InsecureServerCredentials())
                          .RegisterService(&service)
                          .BuildAndStart();
  if (!server) throw derail::Error("cannot listen on " + addresses[index]);
  server->Wait();
}

}  // namespace parameter_server
