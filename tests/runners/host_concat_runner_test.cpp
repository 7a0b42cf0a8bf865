#include <sys/socket.h>
#include <unistd.h>

#include "ferrule/remote.h"
#include "runners/requests.h"

namespace ferrule::test {
namespace {

struct SocketEnd {
  int socket = -1;
  size_t sends = 0;
  const ferrule_transport transport{
      .send = [](void* context, const void* data, size_t bytes, uint32_t /*timeout_ms*/) -> ptrdiff_t {
        SocketEnd& end = *static_cast<SocketEnd*>(context);
        ++end.sends;
        return send(end.socket, data, bytes, MSG_NOSIGNAL);
      },
      .receive = [](void* context, void* data, size_t bytes, uint32_t /*timeout_ms*/) -> ptrdiff_t {
        const ptrdiff_t got = recv(static_cast<SocketEnd*>(context)->socket, data, bytes, 0);
        return got > 0 ? got : -1;
      },
      .context = this};
};

/// A real worker on a thread.
class RemoteWorker {
 public:
  RemoteWorker() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) throw Error("cannot make a pair of sockets");
    near.socket = ends[0];
    far_.socket = ends[1];
    thread_ = std::thread([this] { ferrule_worker_serve(&far_.transport, nullptr, nullptr); });
  }
  ~RemoteWorker() {
    close(near.socket);
    thread_.join();
    close(far_.socket);
  }

  SocketEnd near;

 private:
  SocketEnd far_;
  std::thread thread_;
};

TEST(HostConcatRunner, Sends63InputsInOneTransfer) {
  OnnxModel model;
  std::vector<std::string> parts;
  Feeds feeds{};
  for (unsigned i = 0; i < 63; ++i) {
    feeds.arrays.push_back(noise("x" + std::to_string(i), {16, 1 + i % 3}, i));
    parts.push_back(model.input(feeds.arrays.back().name, {16, 1 + i % 3}));
  }
  model.output("y",
               model.node("MatMul", {model.node("Concat", parts, {{"axis", {1}}}), model.weights({126, 8})}));
  const Outputs expected = run_alone(model.compile(), feeds);

  RemoteWorker worker;
  HostConcatRunner runner(model.compile({.backends = {"remote"}}),
                          {.instance = {.transport = &worker.near.transport}});
  EXPECT_TRUE(agree(runner.run(feeds.inputs()), expected));
  std::reverse(feeds.arrays.begin(), feeds.arrays.end());
  worker.near.sends = 0;
  EXPECT_TRUE(agree(runner.run(feeds.inputs()), expected));
  EXPECT_EQ(worker.near.sends, 1);
}

TEST(Sequences, KeepAStateThatADelegateHolds) {
  RemoteWorker worker;
  CompileOptions options = kSumIsState;
  options.backends = {"remote"};
  ModelRunner runner(sum_model().compile(options), {.instance = {.transport = &worker.near.transport}});
  const RequestOptions streams[] = {{.sequence = runner.new_sequence()}, {.sequence = runner.new_sequence()}};
  const auto add = [&](size_t stream, int64_t x) {
    return elements<int64_t>(
        runner.run(Feeds{array_of<int64_t>("x", {1}, {x})}.inputs(), streams[stream])[0].view())[0];
  };
  EXPECT_THAT((std::vector{add(0, 1), add(1, 10), add(0, 2), add(0, 3)}), ElementsAre(1, 10, 3, 6));
  EXPECT_THROW(add(0, kWords), Error);
  EXPECT_THAT((std::vector{add(0, 1), add(1, 1)}), ElementsAre(7, 11));
}

}  // namespace
}  // namespace ferrule::test
