#include "client.h"

#include <fmt/core.h>
#include <grpcpp/create_channel.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "derail/core/error.h"
#include "derail/core/text.h"
#include "examples/parameter_server/tables.grpc.pb.h"

namespace parameter_server {

std::vector<std::string> server_addresses() {
  const char* role = std::getenv("DERAIL_PS_ROLE");
  const std::string name =
      fmt::format("DERAIL_{}_ADDRESSES", derail::uppercase(role != nullptr ? role : "ps"));
  const char* list = std::getenv(name.c_str());
  if (list == nullptr)
    throw derail::Error(name + " is not set; run this in a scenario that has the servers' role");
  const auto addresses = derail::split(list, ',');
  return {addresses.begin(), addresses.end()};
}

class Client::Servers {
 public:
  Servers(const Options& options, int trainer) : options_(options), trainer_(trainer) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    for (const std::string& address : server_addresses()) {
      const auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
      channel->WaitForConnected(std::chrono::system_clock::now() +
                                std::chrono::minutes(1));  // It may be starting.
      stubs_.push_back(wire::Tables::NewStub(channel));
    }
  }

  size_t count() const { return stubs_.size(); }

  template <typename Request, typename Answer>
  Answer call(size_t server,
              grpc::Status (wire::Tables::Stub::*method)(grpc::ClientContext*, const Request&, Answer*),
              const Request& request) {
    grpc::ClientContext context;
    if (options_.bug != Bug::no_deadline)
      context.set_deadline(std::chrono::system_clock::now() + options_.deadline);
    Answer answer;
    const grpc::Status status = (*stubs_[server].*method)(&context, request, &answer);
    if (!status.ok())
      throw derail::Error(fmt::format("server {} failed: {}", server, status.error_message()));
    return answer;
  }

  void push(const Values& gradients, int64_t step) {
    std::vector<wire::PushRequest> requests(count());
    for (const auto& [key, gradient] : gradients) {
      if (options_.bug == Bug::lose_gradients && key >= dense_features) continue;
      wire::Values& part = *requests[key % count()].mutable_gradients();
      part.add_keys(key);
      part.add_values(gradient);
    }
    for (size_t server = 0; server < count(); ++server) {
      requests[server].set_trainer(trainer_);
      requests[server].set_step(step);
      call(server, &wire::Tables::Stub::Push, requests[server]);
    }
  }

 private:
  Options options_;
  int trainer_;
  std::vector<std::unique_ptr<wire::Tables::Stub>> stubs_;
};

// Bounded, so that a trainer cannot run far ahead of what the servers know.
class Client::Queue {
 public:
  Queue(Servers& servers, const Options& options)
      : servers_(servers),
        size_(options.queue_size),
        most_merged_(options.most_merged),
        sender_([this](const std::stop_token& stop) { send(stop); }) {}

  void add(Values gradients, int64_t step) {
    const auto lock = await([&] { return waiting_.size() < size_; });
    waiting_.emplace_back(std::move(gradients), step);
    changed_.notify_all();
  }

  void flush() {
    await([&] { return waiting_.empty(); });
  }

 private:
  std::unique_lock<std::mutex> await(const std::function<bool()>& condition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return failure_ || condition(); });
    if (failure_) std::rethrow_exception(failure_);
    return lock;
  }

  void send(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!failure_ && changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) &&
           !stop.stop_requested()) {
      const auto count = static_cast<ptrdiff_t>(std::min(waiting_.size(), most_merged_));
      const int64_t step = waiting_[count - 1].second;
      Values merged;
      for (auto entry = waiting_.begin(); entry != waiting_.begin() + count; ++entry) {
        for (const auto& [key, gradient] : entry->first) merged[key] += gradient;
      }
      lock.unlock();
      std::exception_ptr failure;
      try {
        servers_.push(merged, step);
      } catch (const derail::Error&) {
        failure = std::current_exception();
      }
      lock.lock();
      failure_ = failure;
      waiting_.erase(waiting_.begin(), waiting_.begin() + count);
      changed_.notify_all();
    }
  }

  Servers& servers_;
  size_t size_;
  size_t most_merged_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<Values, int64_t>> waiting_;
  std::exception_ptr failure_;
  std::jthread sender_;
};

Client::Client(const Options& options, int trainer) : servers_(std::make_unique<Servers>(options, trainer)) {
  if (options.mode == Mode::async) queue_ = std::make_unique<Queue>(*servers_, options);
}

Client::~Client() = default;

Values Client::pull(const std::vector<int64_t>& keys, int64_t after_step) {
  std::vector<wire::PullRequest> requests(servers_->count());
  for (const int64_t key : keys) requests[key % requests.size()].add_keys(key);
  Values weights;
  for (size_t server = 0; server < requests.size(); ++server) {
    requests[server].set_after_step(after_step);
    const wire::Values answer = servers_->call(server, &wire::Tables::Stub::Pull, requests[server]);
    for (int index = 0; index < answer.values_size(); ++index)
      weights[requests[server].keys(index)] = answer.values(index);
  }
  return weights;
}

void Client::push(Values gradients, int64_t step) {
  queue_ ? queue_->add(std::move(gradients), step) : servers_->push(gradients, step);
}

void Client::flush() {
  if (queue_) queue_->flush();
}

void Client::save(const std::string& folder, const std::string& part, int64_t since_step) {
  wire::SaveRequest request;
  request.set_folder(folder);
  request.set_part(part);
  request.set_since_step(since_step);
  for (size_t server = 0; server < servers_->count(); ++server)
    servers_->call(server, &wire::Tables::Stub::Save, request);
}

void Client::load(const std::string& folder, int64_t step) {
  wire::LoadRequest request;
  request.set_folder(folder);
  request.set_step(step);
  for (size_t server = 0; server < servers_->count(); ++server)
    servers_->call(server, &wire::Tables::Stub::Load, request);
}

}  // namespace parameter_server
