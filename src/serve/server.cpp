#include "serve/server.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <deque>
#include <list>
#include <thread>

#include "serve/http.h"

namespace ferrule::serve {
namespace {

constexpr std::chrono::milliseconds kTick{500};
/// A client that has made no progress for this long gives its place to a new one, if there is no other.
constexpr std::chrono::seconds kEvictableAfter{1};
constexpr size_t kMostRefusedSockets = 64;
/// For refused and evicted sockets, and whatever the delegates open.
constexpr size_t kSpareDescriptors = 128;

std::atomic<int> stop_descriptor = -1;

void on_stop_signal(int) {
  const int saved = errno;
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  [[maybe_unused]] const ssize_t written = write(stop_descriptor, "", 1);
  errno = saved;
}

/// How many connections there are descriptors for.
size_t make_room_for(size_t connections) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return connections;
  limit.rlim_cur = std::clamp<rlim_t>(connections + kSpareDescriptors, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(connections, limit.rlim_cur - std::min(kSpareDescriptors, limit.rlim_cur / 2));
}

class Doorkeeper {
 public:
  Doorkeeper(Service& service, const std::string& token)
      : service_(service), http_(service, token), most_(make_room_for(service.limits().connections)) {
    stop_descriptor = stop_.write_end.get();
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGTERM, on_stop_signal);
    std::signal(SIGINT, on_stop_signal);
  }
  Doorkeeper(const Doorkeeper&) = delete;
  Doorkeeper& operator=(const Doorkeeper&) = delete;

  ~Doorkeeper() {
    on_stop_signal(0);
    for (Guest& guest : guests_) guest.thread.join();
  }

  void admit_until_stopped(int listener) {
    for (bool is_stopping = false; !is_stopping;) {
      pollfd watched[] = {{listener, POLLIN, 0}, {stop_.read_end.get(), POLLIN, 0}};
      poll(watched, std::size(watched), kTick.count());
      is_stopping = watched[1].revents != 0;
      if (is_stopping) http_.stop_keeping_alive();
      // Those in the backlog may have sent their requests before the signal.
      for (size_t left = SOMAXCONN; left > 0 && admit(listener); --left) {
      }
      tidy();
    }
  }

 private:
  struct Guest {
    Guest(worker::Descriptor socket, const Limits& limits, int stop)
        : connection(std::move(socket), limits, stop) {}

    Connection connection;
    std::thread thread;
    std::atomic<bool> has_left = false;
  };

  bool admit(int listener) {
    worker::Descriptor socket(accept(listener, nullptr, nullptr));
    if (socket.get() < 0) {
      // The caller stays in the backlog, and would otherwise keep the loop spinning.
      if (errno == EMFILE || errno == ENFILE) poll(nullptr, 0, 10);
      return false;
    }
    forget_those_who_left();
    if (guests_.size() >= most_ && !evict_slowest()) {
      refuse(std::move(socket));
      return true;
    }
    try {
      std::list<Guest> newcomer;
      Guest& guest = newcomer.emplace_back(std::move(socket), service_.limits(), stop_.read_end.get());
      guest.thread = std::thread([this, &guest] { attend(guest); });
      guests_.splice(guests_.end(), newcomer);
    } catch (const std::exception&) {
      ++service_.traffic().refused_connections;
    }
    return true;
  }

  void attend(Guest& guest) {
    ++service_.traffic().open_connections;
    try {
      http_.converse(guest.connection);
    } catch (const std::exception&) {
      // There was no memory even for an error. Its connection ends, and the others go on.
      ++service_.traffic().refused_requests;
    }
    guest.has_left = true;
    --service_.traffic().open_connections;
    guest.connection.close();
  }

  void forget_those_who_left() {
    guests_.remove_if([](Guest& guest) {
      if (!guest.has_left) return false;
      guest.thread.join();
      return true;
    });
  }

  bool evict_slowest() {
    auto slowest = guests_.end();
    Clock::time_point earliest = Clock::now() - kEvictableAfter;
    for (auto guest = guests_.begin(); guest != guests_.end(); ++guest) {
      const std::optional<Clock::time_point> since = guest->connection.waiting_since();
      if (!since || *since > earliest) continue;
      slowest = guest;
      earliest = *since;
    }
    if (slowest == guests_.end() || !slowest->connection.evict(earliest)) return false;
    slowest->thread.join();
    guests_.erase(slowest);
    ++service_.traffic().evicted_connections;
    return true;
  }

  void refuse(worker::Descriptor socket) {
    ++service_.traffic().refused_connections;
    const std::string message = parting_message(
        error_reply(503, fmt::format("there are too many connections: --max-connections is {}", most_)));
    send(socket.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(socket.get(), SHUT_WR);
    // Closed at once, it would answer the request with a reset, and the client might not see the message.
    if (refused_.size() == kMostRefusedSockets) refused_.pop_front();
    refused_.emplace_back(std::move(socket), Clock::now());
  }

  void tidy() {
    const Clock::time_point now = Clock::now();
    if (now - tidied_ < kTick) return;
    tidied_ = now;
    while (!refused_.empty() && now - refused_.front().second > kTick) refused_.pop_front();
    forget_those_who_left();
    service_.end_idle_sequences();
  }

  Service& service_;
  Http http_;
  const size_t most_;
  /// Nobody reads it, so that it stays readable for all.
  worker::Pipe stop_;
  std::list<Guest> guests_;
  std::deque<std::pair<worker::Descriptor, Clock::time_point>> refused_;
  Clock::time_point tidied_;
};

}  // namespace

void serve(Service& service, std::unique_ptr<worker::Listener> listener, const std::string& token,
           const std::function<void()>& on_ready) {
  Doorkeeper doorkeeper(service, token);
  on_ready();
  doorkeeper.admit_until_stopped(listener->descriptor());
  listener.reset();
}

}  // namespace ferrule::serve
