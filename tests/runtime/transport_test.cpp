// The client and the worker's loop on a transport and an allocator of the caller's, as firmware has them.
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "backends/remote/run/protocol.h"
#include "compile/backend_choice.h"
#include "format/header.h"
#include "platform/line.h"
#include "platform/platform.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Refuses one allocation, if it is told which, and expects to get everything back.
struct TalliedHeap {
  ~TalliedHeap() { EXPECT_EQ(live_bytes, 0); }

  size_t refused = SIZE_MAX;
  size_t requests = 0;
  size_t largest = 0;
  size_t live_bytes = 0;
  const ferrule_allocator allocator{[](void* context, size_t bytes, size_t alignment) -> void* {
                                      TalliedHeap& heap = *static_cast<TalliedHeap*>(context);
                                      heap.largest = std::max(heap.largest, bytes);
                                      if (heap.requests++ == heap.refused) return nullptr;
                                      heap.live_bytes += bytes;
                                      return platform::default_allocator().allocate(nullptr, bytes,
                                                                                    alignment);
                                    },
                                    [](void* context, void* memory, size_t bytes) {
                                      static_cast<TalliedHeap*>(context)->live_bytes -= bytes;
                                      platform::default_allocator().release(nullptr, memory, bytes);
                                    },
                                    this};
};

/// One end of a pair of sockets, which moves at most `most_bytes` at a time.
struct NarrowEnd {
  static NarrowEnd& of(void* context) { return *static_cast<NarrowEnd*>(context); }

  platform::Line line;
  size_t most_bytes = SIZE_MAX;
  size_t sends = 0;
  size_t receives = 0;
  /// Called once.
  std::function<void(std::span<std::byte> received)> on_receive = nullptr;
  std::function<bool()> on_reconnect = [] { return true; };
  const ferrule_transport transport{
      .send =
          [](void* context, const void* data, size_t bytes, uint32_t timeout_ms) {
            NarrowEnd& end = of(context);
            ++end.sends;
            return end.line.transport().send(&end.line, data, std::min(bytes, end.most_bytes), timeout_ms);
          },
      .receive =
          [](void* context, void* data, size_t bytes, uint32_t timeout_ms) {
            NarrowEnd& end = of(context);
            ++end.receives;
            const ptrdiff_t got =
                end.line.transport().receive(&end.line, data, std::min(bytes, end.most_bytes), timeout_ms);
            if (got > 0 && end.on_receive)
              std::exchange(end.on_receive,
                            nullptr)({static_cast<std::byte*>(data), static_cast<size_t>(got)});
            return got;
          },
      .context = this,
      .reconnect = [](void* context, uint32_t /*timeout_ms*/) { return of(context).on_reconnect() ? 1 : 0; }};
};

/// A worker on a thread, at the far end of a line.
class Board {
 public:
  explicit Board(size_t most_bytes = SIZE_MAX, size_t refused = SIZE_MAX) {
    near.most_bytes = far.most_bytes = most_bytes;
    heap.refused = refused;
    start();
  }
  ~Board() { stop(); }

  void start() {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    near.line.adopt_socket(ends[0]);
    far.line.adopt_socket(ends[1]);
    thread_ = std::thread([this] {
      const ferrule_load_options load{.struct_size = sizeof(load), .allocator = &heap.allocator};
      const ferrule_worker_options options{.struct_size = sizeof(options), .load = &load, .stall_ms = 60'000};
      ferrule_worker_serve(&far.transport, &options, nullptr);
      far.line.close();
    });
  }

  void stop() {
    near.line.close();
    if (thread_.joinable()) thread_.join();
  }

  TalliedHeap heap;
  NarrowEnd near, far;

 private:
  std::thread thread_;
};

/// Gives the sum of its inputs so far.
Program remote_sum(TalliedHeap& heap) {
  Model model;
  const ir::Value x = model.input("x", {2});
  const ir::Value sum = model.input("sum", {2});
  model.state(sum, sum + x);
  model.output(-(sum + x));
  const ferrule_backend* const backends[] = {ferrule_remote_backend()};
  const ferrule_load_options options{
      .struct_size = sizeof(options), .allocator = &heap.allocator, .backends = backends, .backend_count = 1};
  return model.compile({choose_backends({.backends = {"remote"}})}, &options);
}

double count_once(Instance& instance) { return -call(instance, {floats({1, 0})})[0]; }

TEST(RemoteTransport, InstancesShareALineThatMovesAFewBytesAtATime) {
  for (const size_t most_bytes : {1, 7, 41}) {
    TalliedHeap heap;
    Board board(most_bytes);
    const Program program = remote_sum(heap);
    Instance second(program, {.transport = &board.near.transport});
    {
      Instance first(program, {.transport = &board.near.transport});
      EXPECT_THAT((std::vector{count_once(first), count_once(first), count_once(second)}),
                  ElementsAre(1, 2, 1));
    }
    EXPECT_EQ(count_once(second), 2);
    EXPECT_THAT(values_of(second.state(0)), ElementsAre(2, 0));
  }
}

TEST(RemoteTransport, ARepeatedCallIsOneSendAndOneReceiveAndAllocatesNothing) {
  TalliedHeap heap;
  Board board;
  Instance instance(remote_sum(heap), {.transport = &board.near.transport});
  count_once(instance);
  const size_t allocations = heap.requests;
  board.near.sends = board.near.receives = 0;
  for (int i = 0; i < 10; ++i) count_once(instance);
  EXPECT_THAT((std::vector{board.near.sends, board.near.receives, heap.requests}),
              ElementsAre(10, 10, allocations));
}

/// The error, if there is one, of a little of everything.
std::string error_of_session(const Program& program, Board& board) {
  return error_of([&] {
    Instance instance(program, {.transport = &board.near.transport});
    EXPECT_EQ(count_once(instance), 1);
    instance.set_state(0, view_of(floats({5, 6})));
    EXPECT_THAT(values_of(instance.state(0)), ElementsAre(5, 6));
  });
}

TEST(RemoteTransport, AnyAllocationOfTheWorkerMayFail) {
  TalliedHeap heap;
  const Program program = remote_sum(heap);
  // The first two are the loop's own, without which it cannot start.
  for (size_t refused = 2;; ++refused) {
    Board board(SIZE_MAX, refused);
    const std::string error = error_of_session(program, board);
    EXPECT_EQ(error.empty() ? "" : error_of_session(program, board), "") << refused;
    board.stop();
    if (board.heap.requests <= refused) break;
    EXPECT_THAT(error, HasSubstr("out of memory")) << refused;
  }
}

TEST(RemoteTransport, AnyAllocationOfTheClientMayFail) {
  TalliedHeap heap;
  Board board;
  const Program program = remote_sum(heap);
  for (heap.refused = 0;; ++heap.refused) {
    heap.requests = 0;
    const std::string error = error_of_session(program, board);
    if (heap.requests <= heap.refused) break;
    EXPECT_THAT(error, HasSubstr("out of memory")) << heap.refused;
  }
  EXPECT_GT(heap.refused, 10);
}

TEST(RemoteTransport, ABrokenLineIsMendedByItsOwner) {
  TalliedHeap heap;
  Board board;
  Instance instance(remote_sum(heap), {.transport = &board.near.transport});
  EXPECT_EQ(count_once(instance), 1);
  board.stop();
  EXPECT_THAT(error_of([&] { count_once(instance); }), HasSubstr("the worker closed the connection"));
  board.near.on_reconnect = [] { return false; };
  EXPECT_THAT(error_of([&] { instance.reset(); }), HasSubstr("cannot be reached again"));
  board.near.on_reconnect = [&] { return board.start(), true; };
  instance.reset();
  EXPECT_EQ(count_once(instance), 1);
}

/// Changes a message's header, and makes its checksums hold again.
void forge(std::span<std::byte> message, const std::function<void(remote::Header&)>& change) {
  remote::Header header;
  std::memcpy(&header, message.data(), sizeof(header));
  header.payload_checksum = static_cast<uint32_t>(checksum(message.subspan(sizeof(header))));
  change(header);
  const auto sealed = remote::bytes_of_value(header).first(offsetof(remote::Header, header_checksum));
  header.header_checksum = static_cast<uint32_t>(checksum(sealed));
  std::memcpy(message.data(), &header, sizeof(header));
}

TEST(RemoteTransport, BothSidesRecoverFromAnyForgedByteOfACall) {
  TalliedHeap heap;
  Board board;
  Instance instance(remote_sum(heap), {.transport = &board.near.transport});
  // Past these fields lies the payload's size, and a larger one only makes the reader wait.
  const size_t fields = offsetof(remote::Header, payload_bytes);
  const size_t tensor_bytes = 24;
  size_t errors = 0;
  for (NarrowEnd* reader : {&board.near, &board.far}) {
    for (size_t place = offsetof(remote::Header, code); place < fields + tensor_bytes; ++place) {
      for (const std::byte bits : {std::byte{1}, std::byte{0x80}, std::byte{0xFF}}) {
        reader->on_receive = [&](std::span<std::byte> message) {
          message[place < fields ? place : place - fields + sizeof(remote::Header)] ^= bits;
          forge(message, [](remote::Header& /*header*/) {});
        };
        errors += error_of([&] { count_once(instance); }).empty() ? 0 : 1;
        instance.reset();
        ASSERT_EQ(count_once(instance), 1) << place;
      }
    }
  }
  EXPECT_GT(errors, 2 * 3 * 16) << "at least each change of a tensor's type and shape";
}

TEST(RemoteTransport, AClaimedSizeTakesNoMemoryUntilItsBytesArrive) {
  TalliedHeap heap;
  Board board;
  Instance instance(remote_sum(heap), {.transport = &board.near.transport});
  heap.largest = 0;
  board.near.on_receive = [&](std::span<std::byte> message) {
    forge(message, [](remote::Header& header) { header.payload_bytes = uint64_t{1} << 31; });
    board.stop();
  };
  EXPECT_THAT(error_of([&] { instance.state(0); }), HasSubstr("closed the connection"));
  EXPECT_LT(heap.largest, 1000);
}

}  // namespace
}  // namespace ferrule::test
