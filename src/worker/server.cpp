#include "worker/server.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <algorithm>
#include <csignal>
#include <memory>
#include <optional>
#include <vector>

#include "backends/remote/run/framing.h"
#include "ir/status_error.h"
#include "platform/platform.h"
#include "tools/wording.h"
#include "worker/client_process.h"
#include "worker/listener.h"

namespace ferrule::worker {
namespace {

constexpr int kWatchEveryMs = 100;
constexpr uint32_t kNoticeMs = 100;
/// After its client has gone, a process has this long to end by itself and release its devices in order.
constexpr uint64_t kGraceNs = 1'000'000'000;
constexpr uint64_t kReopenAfterNs = 500'000'000;

#ifdef POLLRDHUP
constexpr short kHangUp = POLLRDHUP;
#else
constexpr short kHangUp = POLLHUP;
#endif

volatile std::sig_atomic_t is_asked_to_end = 0;
int wake_descriptor = -1;

void on_signal(int number) {
  const int saved = errno;
  if (number != SIGCHLD) is_asked_to_end = 1;
  [[maybe_unused]] const ssize_t ignored = write(wake_descriptor, "", 1);
  errno = saved;
}

void send_notice(platform::Line& line, const std::string& text) {
  const ferrule_transport transport = line.transport();
  remote::Header header{.kind = remote::Kind::kNotice, .code = FERRULE_BACKEND_FAULT};
  remote::Wire(transport, kNoticeMs).send(header, std::as_bytes(std::span(text)));
  log_line(text);
}

/// The server keeps the line open too, to see its client go and to tell it of a crash.
struct Seat {
  platform::Line line;
  pid_t process = 0;
  /// 0 while the client is there.
  uint64_t abandoned_ns = 0;
  /// The account's, and when it was first seen.
  uint64_t request = 0;
  uint64_t request_ns = 0;
  bool was_overdue = false;
};

class Server {
 public:
  explicit Server(const ServerOptions& options) : options_(options) {
    Status status;
    platform::Address address;
    if (!address.parse(options.listen, status)) throw to_error(status);
    const bool is_serial = address.scheme == platform::Address::Scheme::kSerial;
    seats_ = std::vector<Seat>(is_serial ? 1 : options.max_connections);
    catch_signals();
    if (!is_serial) {
      listener_.emplace(address, options.listen, !options.token.empty());
    } else if (!seats_[0].line.open(options.listen.c_str(), 0, status)) {
      throw to_error(status);
    }
    void* shared = mmap(nullptr, seats_.size() * sizeof(Account), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw system_error("share memory between processes");
    accounts_ = {static_cast<Account*>(shared), seats_.size()};
    std::uninitialized_default_construct(accounts_.begin(), accounts_.end());
  }

  ~Server() {
    for (Seat& seat : seats_) evict(seat);
    munmap(accounts_.data(), accounts_.size_bytes());
    for (const int number : {SIGTERM, SIGINT, SIGCHLD}) std::signal(number, SIG_DFL);
  }

  const std::string& address() const { return listener_ ? listener_->address() : options_.listen; }

  void run() {
    while (is_asked_to_end == 0) {
      if (!listener_) keep_line_served();
      const bool has_caller = wait();
      for (Seat& seat : seats_) supervise(seat);
      if (has_caller) admit();
    }
  }

 private:
  void catch_signals() {
    for (const int end : {wake_.read_end.get(), wake_.write_end.get()}) fcntl(end, F_SETFL, O_NONBLOCK);
    wake_descriptor = wake_.write_end.get();
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
    for (const int number : {SIGTERM, SIGINT, SIGCHLD}) sigaction(number, &action, nullptr);
    // Whoever read the log may have gone.
    std::signal(SIGPIPE, SIG_IGN);
  }

  /// Whether somebody is waiting to connect.
  bool wait() {
    enum { kWake, kListener, kInput, kFirstSeat };
    std::vector<pollfd> watched = {{wake_.read_end.get(), POLLIN, 0},
                                   {listener_ ? listener_->descriptor() : -1, POLLIN, 0},
                                   {options_.ends_with_input ? STDIN_FILENO : -1, POLLIN, 0}};
    std::vector<Seat*> present;
    for (Seat& seat : seats_) {
      if (seat.process == 0 || seat.abandoned_ns != 0) continue;
      watched.push_back({seat.line.descriptor(), kHangUp, 0});
      present.push_back(&seat);
    }
    const bool is_idle =
        listener_ && std::ranges::all_of(seats_, [](Seat& seat) { return seat.process == 0; });
    if (poll(watched.data(), watched.size(), is_idle ? -1 : kWatchEveryMs) <= 0) return false;
    char ignored[256];
    while (read(wake_.read_end.get(), ignored, sizeof(ignored)) > 0) continue;
    if (watched[kInput].revents != 0 && read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0)
      is_asked_to_end = 1;
    for (size_t i = 0; i < present.size(); ++i) {
      if (watched[kFirstSeat + i].revents != 0) present[i]->abandoned_ns = platform::now_ns();
    }
    return watched[kListener].revents != 0;
  }

  Account& account_of(const Seat& seat) const {
    return accounts_[static_cast<size_t>(&seat - seats_.data())];
  }

  void supervise(Seat& seat) {
    if (seat.process == 0) return;
    int how = 0;
    if (waitpid(seat.process, &how, WNOHANG) == seat.process) return vacate(seat, how);
    const uint64_t now = platform::now_ns();
    const uint64_t request = account_of(seat).request.load(std::memory_order_relaxed);
    if (std::exchange(seat.request, request) != request) seat.request_ns = now;
    const uint64_t allowed_ns = (request & UINT32_MAX) * 1'000'000;
    seat.was_overdue = seat.was_overdue || (request != 0 && now > seat.request_ns + allowed_ns);
    if (seat.was_overdue || (seat.abandoned_ns != 0 && now > seat.abandoned_ns + kGraceNs))
      kill(seat.process, SIGKILL);
  }

  void vacate(Seat& seat, int how) {
    const bool has_ended_well = WIFEXITED(how) && WEXITSTATUS(how) == 0;
    const bool has_client = !has_ended_well && seat.abandoned_ns == 0;
    if (has_client && seat.was_overdue) {
      send_notice(seat.line, "a call was stopped, since it outlasted its client's timeout or --call-timeout");
    } else if (has_client) {
      send_notice(seat.line, std::string("the process that served the client died: ") +
                                 (WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it exited"));
    }
    if (listener_ || !has_client) seat.line.close();
    if (!listener_ && !has_client) {
      log_line("the line has closed; waiting for it to come back");
      reopen_ns_ = platform::now_ns() + kReopenAfterNs;
    }
    seat.process = 0;
    seat.abandoned_ns = 0;
    seat.was_overdue = false;
    account_of(seat).memory_bytes = 0;
    account_of(seat).request = seat.request = 0;
  }

  void evict(Seat& seat) {
    if (seat.process == 0) return;
    kill(seat.process, SIGKILL);
    waitpid(seat.process, nullptr, 0);
    if (listener_) vacate(seat, 0);
  }

  void admit() {
    const int descriptor = accept(listener_->descriptor(), nullptr, nullptr);
    if (descriptor < 0) {
      // The caller stays in the queue, and would otherwise keep this loop spinning.
      if (errno == EMFILE || errno == ENFILE) poll(nullptr, 0, kWatchEveryMs);
      return;
    }
    auto seat = std::ranges::find(seats_, 0, &Seat::process);
    if (seat == seats_.end())
      seat = std::ranges::find_if(seats_, [](Seat& each) { return each.abandoned_ns != 0; });
    if (seat == seats_.end()) {
      platform::Line refused;
      refused.adopt_socket(descriptor);
      return send_notice(
          refused, "there are too many connections: --max-connections is " + std::to_string(seats_.size()));
    }
    evict(*seat);
    seat->line.adopt_socket(descriptor);
    start_process(*seat);
  }

  void keep_line_served() {
    Seat& seat = seats_[0];
    if (seat.process != 0 || platform::now_ns() < reopen_ns_) return;
    Status status;
    if (seat.line.descriptor() >= 0 || seat.line.open(options_.listen.c_str(), 0, status))
      start_process(seat);
    if (seat.process == 0) reopen_ns_ = platform::now_ns() + kReopenAfterNs;
  }

  void start_process(Seat& seat) {
    const pid_t server = getpid();
    const pid_t process = fork();
    if (process > 0) {
      seat.process = process;
    } else if (process < 0) {
      send_notice(seat.line, system_error("start a process").what());
      seat.line.close();
    } else {
      become_child(seat, server);
    }
  }

  /// An exception must not unwind into the server's destructors, which would remove its socket.
  [[noreturn]] void become_child(Seat& own, pid_t server) noexcept {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    if (getppid() != server) _exit(0);
    std::signal(SIGTERM, SIG_DFL);
    std::signal(SIGCHLD, SIG_DFL);
    // A terminal interrupts the whole group, and the server then ends its processes itself.
    std::signal(SIGINT, SIG_IGN);
    wake_.read_end.close();
    wake_.write_end.close();
    if (listener_) close(listener_->descriptor());
    for (Seat& other : seats_) {
      if (&other != &own) other.line.close();
    }
    serve_client(own.line, options_, accounts_, account_of(own));
  }

  const ServerOptions& options_;
  Pipe wake_;
  /// None for a serial line, which has the only seat.
  std::optional<Listener> listener_;
  std::vector<Seat> seats_;
  std::span<Account> accounts_;
  uint64_t reopen_ns_ = 0;
};

}  // namespace

void serve(const ServerOptions& options,
           const std::function<void(const std::string& address)>& on_listening) {
  Server server(options);
  on_listening(server.address());
  server.run();
}

}  // namespace ferrule::worker
