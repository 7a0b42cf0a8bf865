// A stream of the remote protocol's messages with the right checksums. A worker takes it as requests, on a
// connection and on a line. If it begins with an answer, a client takes it instead.
#include <algorithm>
#include <cstring>

#include "backends/remote/run/protocol.h"
#include "ferrule/remote.h"
#include "format/header.h"
#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

namespace {

using remote::Header;

/// Hands the stream out message by message. An answer gets the number of the last request, and a request
/// those of the session and the instance that the worker last gave, in the place of 1 and 2.
class Peer {
 public:
  explicit Peer(fuzz::ByteSpan stream) : rest_(stream) {}

  ferrule_transport transport() {
    const auto send = [](void* self, const void* data, size_t bytes, uint32_t /*timeout_ms*/) {
      const std::vector<char> read(static_cast<const char*>(data), static_cast<const char*>(data) + bytes);
      Header header;
      std::memcpy(&header, read.data(), std::min(bytes, sizeof(header)));
      if (bytes >= sizeof(header) && header.magic == remote::kMessageMagic)
        static_cast<Peer*>(self)->note(header);
      return static_cast<ptrdiff_t>(bytes);
    };
    const auto receive = [](void* self, void* data, size_t bytes, uint32_t /*timeout_ms*/) {
      return static_cast<Peer*>(self)->receive(static_cast<std::byte*>(data), bytes);
    };
    return {send, receive, this};
  }

 private:
  void note(const Header& sent) {
    sequence_ = sent.sequence;
    if (sent.session != 0) session_ = sent.session;
    if (sent.instance != 0) instance_ = sent.instance;
  }

  ptrdiff_t receive(std::byte* data, size_t most) {
    if (taken_ == message_.size()) take_message();
    const size_t count = std::min(most, message_.size() - taken_);
    std::copy_n(message_.begin() + static_cast<ptrdiff_t>(taken_), count, data);
    taken_ += count;
    return count > 0 ? static_cast<ptrdiff_t>(count) : -1;
  }

  void take_message() {
    Header header{.magic = 0};
    if (rest_.size() >= sizeof(header)) std::memcpy(&header, rest_.data(), sizeof(header));
    const bool is_message = header.magic == remote::kMessageMagic;
    const size_t length =
        is_message ? sizeof(header) + std::min<uint64_t>(header.payload_bytes, rest_.size() - sizeof(header))
                   : std::min<size_t>(rest_.size(), 8);
    message_.assign(rest_.begin(), rest_.begin() + static_cast<ptrdiff_t>(length));
    rest_ = rest_.subspan(length);
    taken_ = 0;
    if (!is_message) return;
    const std::span payload = std::span(message_).subspan(sizeof(header));
    fuzz::mend_programs(payload, 64);
    if (header.is_from_worker()) header.sequence = sequence_;
    if (!header.is_from_worker() && header.session == 1) header.session = session_;
    if (!header.is_from_worker() && header.instance == 2) header.instance = instance_;
    header.payload_checksum = static_cast<uint32_t>(checksum(payload));
    header.header_checksum = static_cast<uint32_t>(
        checksum(remote::bytes_of_value(header).first(offsetof(Header, header_checksum))));
    std::memcpy(message_.data(), &header, sizeof(header));
  }

  fuzz::ByteSpan rest_;
  std::vector<std::byte> message_;
  size_t taken_ = 0;
  uint32_t sequence_ = 0;
  uint32_t session_ = 0;
  uint32_t instance_ = 0;
};

void be_worker(fuzz::ByteSpan stream, bool is_connection) {
  Peer client(stream);
  const ferrule_transport transport = client.transport();
  ferrule_load_options load = fuzz::load_options();
  load.backend_count = 0;
  const ferrule_instance_options instance{.struct_size = sizeof(instance), .should_stop = fuzz::always_stop};
  const ferrule_worker_options options{.struct_size = sizeof(options),
                                       .load = &load,
                                       .instance = &instance,
                                       .max_program_bytes = 1 << 20,
                                       .max_message_bytes = 1 << 20,
                                       .is_connection = is_connection ? 1 : 0};
  ferrule_worker_serve(&transport, &options, nullptr);
}

void be_client(fuzz::ByteSpan stream) {
  static const Program program = fuzz::kept_program("remote");
  Peer worker(stream);
  const ferrule_transport transport = worker.transport();
  try {
    Instance instance(program, {.transport = &transport});
    fuzz::exercise(instance);
  } catch (const Error&) {
    return;
  }
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_numbers(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const fuzz::ByteSpan stream = fuzz::span_of(data, size);
  if (size > offsetof(Header, kind) && remote::Kind{data[offsetof(Header, kind)]} >= remote::Kind::kAnswer) {
    be_client(stream);
  } else {
    be_worker(stream, checksum(stream) % 2 == 0);
  }
  return 0;
}
