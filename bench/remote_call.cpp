// Times a remote call of a tiny network beside a bare round trip of its tensors' bytes on the same kind of
// socket.
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <vector>

#include "compile/backend_choice.h"
#include "compile/compile_graph.h"
#include "ferrule/backends.h"
#include "ir/ops.h"
#include "worker/descriptor.h"
#include "worker/server.h"

namespace ferrule {
namespace {

using worker::Descriptor;
using worker::system_error;

constexpr double kMostRatio = 1.5;
constexpr int kRounds = 41;
constexpr int kCallsInRound = 300;
constexpr int64_t kInputs = 4;
constexpr int64_t kHidden = 25;
constexpr int64_t kOutputs = 3;

Program three_layers() {
  ir::Graph graph;
  graph.name = "layers";
  {
    ir::Builder builder(graph, evaluate_constants);
    const auto linear = [&](ir::Value x, int64_t from, int64_t to) {
      const auto weights = [&](int64_t rows) {
        std::vector<double> values(static_cast<size_t>(rows * to));
        for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) / 7 - 0.5;
        return builder.constant(ir::Tensor::from_reals(values, {rows, to}));
      };
      return ir::matmul(x, weights(from)) + weights(1);
    };
    const ir::Value x = graph.add_input("x", {DType::kFloat32, {1, kInputs}});
    graph.add_output("y",
                     linear(ir::unary(linear(x, kInputs, kHidden), UnaryKind::kSigmoid), kHidden, kOutputs));
  }
  Draft draft;
  add_method(graph, {choose_backends({.backends = {"remote"}})}, draft);
  ferrule_load_options options{.struct_size = sizeof(options)};
  options.backends = ferrule_builtin_backends(&options.backend_count);
  return load_draft(std::move(draft), &options);
}

std::vector<int> allowed_cores() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) != 0) throw system_error("list the cores");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

/// Where the scheduler puts the two sides changes a round trip more than anything that is measured here.
void move_to(int core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  if (sched_setaffinity(0, sizeof(set), &set) != 0) throw system_error("choose a core");
}

class Peer {
 public:
  Peer(int core, const std::function<void()>& body) : id_(fork()) {
    if (id_ < 0) throw system_error("start a process");
    if (id_ > 0) return;
    [&]() noexcept {
      move_to(core);
      body();
    }();
    _exit(0);
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    kill(id_, SIGTERM);
    waitpid(id_, nullptr, 0);
  }

 private:
  pid_t id_;
};

std::array<Descriptor, 2> connected_pair(bool is_tcp) {
  if (!is_tcp) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) throw system_error("make a pair of sockets");
    return {Descriptor(ends[0]), Descriptor(ends[1])};
  }
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  std::array ends{Descriptor(socket(AF_INET, SOCK_STREAM, 0)), Descriptor()};
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof(loopback);
  if (bind(listener.get(), address, length) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), address, &length) != 0 || connect(ends[0].get(), address, length) != 0)
    throw system_error("connect on loopback");
  ends[1] = Descriptor(accept(listener.get(), nullptr, nullptr));
  const int yes = 1;
  for (const Descriptor& end : ends) setsockopt(end.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  return ends;
}

template <class Call>
double microseconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCallsInRound; ++i) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
         kCallsInRound;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Prints a row, and gives its ratio.
double compare(const Program& program, bool is_tcp, int own_core, int peer_core) {
  worker::Pipe announcement;
  const Peer worker(peer_core, [&] {
    worker::serve(
        {.listen = is_tcp ? "tcp:127.0.0.1:0" : fmt::format("unix:/tmp/ferrule-bench-{}", getpid())},
        [&](const std::string& address) { dprintf(announcement.write_end.get(), "%s", address.c_str()); });
  });
  announcement.write_end.close();
  char address[128] = {};
  if (read(announcement.read_end.get(), address, sizeof(address) - 1) <= 0)
    throw Error("the worker did not start");

  float x[kInputs] = {1, 2, 3, 4};
  float y[kOutputs] = {};
  std::array ends = connected_pair(is_tcp);
  const Peer echo(peer_core, [&] {
    ends[0].close();
    while (recv(ends[1].get(), x, sizeof(x), 0) > 0) send(ends[1].get(), y, sizeof(y), 0);
  });
  const auto round_trip = [&] {
    if (send(ends[0].get(), x, sizeof(x), 0) != sizeof(x) ||
        recv(ends[0].get(), y, sizeof(y), 0) != sizeof(y))
      throw system_error("make a round trip");
  };

  move_to(own_core);
  Instance instance(program, {.remote = address});
  const int64_t shape[] = {1, kInputs};
  const ferrule_tensor inputs[] = {{x, FERRULE_FLOAT32, 2, shape, nullptr}};
  const ferrule_buffer outputs[] = {{y, sizeof(y)}};
  std::vector<double> bare, remote, ratios;
  for (int round = 0; round < kRounds; ++round) {
    bare.push_back(microseconds_of(round_trip));
    remote.push_back(microseconds_of([&] { instance.run(inputs, outputs); }));
    ratios.push_back(remote.back() / bare.back());
  }
  fmt::print("{:<7} {:<10} {:>10.1f} us {:>9.1f} us {:>7.2f}\n", is_tcp ? "TCP" : "Unix",
             own_core == peer_core ? "one core" : "two cores", median(bare), median(remote), median(ratios));
  return median(ratios);
}

void compare_all() {
  const Program program = three_layers();
  const std::vector<int> cores = allowed_cores();
  fmt::print("{:<7} {:<10} {:>13} {:>12} {:>7}\n", "socket", "sides on", "round trip", "remote call",
             "ratio");
  double worst = 0;
  for (const bool is_tcp : {false, true}) {
    if (cores.size() > 1) worst = std::max(worst, compare(program, is_tcp, cores[0], cores[1]));
    worst = std::max(worst, compare(program, is_tcp, cores[0], cores[0]));
  }
  fmt::print("The worst ratio is {} the goal of {}.\n", worst <= kMostRatio ? "within" : "ABOVE", kMostRatio);
}

}  // namespace
}  // namespace ferrule

int main() {
  try {
    ferrule::compare_all();
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
