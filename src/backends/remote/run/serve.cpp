// The worker's loop. Whatever arrives may be anything.
#include <algorithm>
#include <cstring>

#include "backends/remote/run/framing.h"
#include "format/header.h"
#include "platform/platform.h"
#include "runtime/api.h"
#include "runtime/program.h"

namespace ferrule::remote {
namespace {

template <class T>
T or_default(T given, T otherwise) {
  return given != 0 ? given : otherwise;
}

/// Takes a time that depends only on the length of what was given.
bool is_same_token(ByteSpan given, std::string_view token) {
  volatile size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference =
        difference | (static_cast<uint8_t>(given[i]) ^ static_cast<uint8_t>(token[i % token.size()]));
  return difference == 0;
}

struct ReceivedProgram {
  explicit ReceivedProgram(const Allocator& /*allocator*/) {}
  ~ReceivedProgram() { ferrule_program_destroy(program); }

  MessageBuffer message;
  ferrule_program* program = nullptr;
  size_t instances = 0;
};

struct HostedInstance {
  explicit HostedInstance(const Allocator& /*allocator*/) {}
  ~HostedInstance() { ferrule_instance_destroy(instance); }

  HostedInstance* next = nullptr;
  uint32_t number = 0;
  ReceivedProgram* received = nullptr;
  ferrule_instance* instance = nullptr;
  Array<ferrule_tensor> inputs;
  Array<ferrule_tensor> outputs;
};

class Worker {
 public:
  Worker(const Allocator& allocator, const ferrule_transport& transport,
         const ferrule_worker_options& options, Status& status)
      : allocator_(allocator),
        transport_(transport),
        options_(options),
        token_(options.token != nullptr ? options.token : ""),
        limits_{or_default(options.max_program_bytes, uint64_t{1} << 32),
                or_default(options.max_message_bytes, uint64_t{1} << 30)},
        status_(status),
        // Where there is a clock, a worker that is restarted then does not repeat its numbers.
        last_number_(static_cast<uint32_t>(platform::now_ns() >> 10)) {}
  ~Worker() { end_session(); }
  const Allocator& allocator() const { return allocator_; }

  bool serve() {
    if (!inbox_.init(allocator_, status_)) return false;
    const bool is_connection = options_.is_connection != 0;
    Wire first(transport_, is_connection ? or_default<uint32_t>(options_.handshake_ms, 10'000) : kForever);
    Wire later(transport_, kForever);
    first.stall_ms = later.stall_ms = or_default<uint32_t>(options_.stall_ms, is_connection ? 30'000 : 1000);
    later.idle_ms = or_default(options_.idle_ms, kForever);
    for (;;) {
      forget_error(status_);
      const Wire& wire = session_ != 0 ? later : first;
      Outcome outcome = inbox_.read_header(wire);
      const bool has_header = outcome == Outcome::kDone;
      if (has_header) outcome = take_request(wire);
      if (outcome == Outcome::kClosed) return forget_error(status_), true;
      if (outcome == Outcome::kTimedOut) {
        const bool has_stalled = inbox_.clear() || has_header;
        const bool is_unwelcome = session_ != 0 ? options_.idle_ms != 0 : is_connection;
        if (!has_stalled && !is_unwelcome) continue;
        refuse(has_stalled ? "a message stalled" : "the client was silent for too long");
      } else if (outcome == Outcome::kGarbage && status_.code() == FERRULE_OK) {
        refuse(has_header ? "a message was damaged on its way" : "it received garbage");
      }
      // Noise between messages must not cost a line its session.
      const bool is_noise = !is_connection && !has_header && outcome != Outcome::kDone &&
                            (outcome == Outcome::kGarbage || options_.idle_ms == 0);
      if (outcome == Outcome::kDone || is_noise) continue;
      Header notice{.kind = Kind::kNotice};
      send_error(later, notice);
      if (is_connection) return false;
      if (is_own_session_ || !has_header) end_session();
    }
  }

 private:
  /// For what ends the session.
  Outcome refuse(const char* why) {
    status_.fail(FERRULE_BACKEND_FAULT, why);
    return Outcome::kGarbage;
  }

  bool malformed() { return status_.fail(FERRULE_BACKEND_FAULT, +"the request is malformed"); }

  bool passed(ferrule_code code) {
    return code == FERRULE_OK || status_.fail(code, static_cast<const char*>(reported_.message));
  }

  Outcome send_error(const Wire& wire, Header& header) {
    header.code = static_cast<uint16_t>(status_.code());
    return wire.send(header, std::as_bytes(std::span(status_.message())));
  }

  /// Anything but kDone ends the session.
  Outcome take_request(const Wire& wire) {
    request_ = inbox_.header();
    is_own_session_ = session_ != 0 && request_.session == session_;
    // A line that echoes would otherwise make the worker answer itself for ever.
    if (request_.is_from_worker() && options_.is_connection == 0) return Outcome::kDone;
    if (request_.version != kProtocolVersion)
      return refuse("the client speaks another version of the protocol");
    const bool is_hello = request_.kind == Kind::kHello;
    const bool is_load = request_.kind == Kind::kLoad;
    if (!is_hello && !is_own_session_) return refuse("the session has ended, or never began");
    if (request_.payload_bytes > (is_hello  ? FERRULE_MAX_TOKEN_BYTES
                                  : is_load ? limits_.program_bytes
                                            : std::max<uint64_t>(limits_.message_bytes, sizeof(uint64_t))))
      return refuse("a message is larger than the limit");

    ReceivedProgram* received = is_load ? create<ReceivedProgram>(allocator_, status_) : nullptr;
    Outcome outcome = !is_load              ? inbox_.read_payload(wire, request_.payload_bytes, status_)
                      : received != nullptr ? inbox_.read_payload_into(received->message, wire, status_)
                                            : Outcome::kNoMemory;
    if (outcome == Outcome::kNoMemory) outcome = inbox_.skip_payload(wire);
    if (outcome == Outcome::kDone) outcome = answer(wire, received);
    if (received != nullptr && received->instances == 0) dispose(received);
    return outcome;
  }

  Outcome answer(const Wire& wire, ReceivedProgram* received) {
    answer_ = {.kind = Kind::kAnswer, .session = session_, .sequence = request_.sequence};
    answer_bytes_ = 0;
    if (request_.kind == Kind::kHello) return answer_hello(wire);
    if (status_.code() == FERRULE_OK) {
      watch(or_default(request_.patience_ms, kForever));
      perform(received);
      watch(0);
    }
    if (request_.kind == Kind::kDestroy) return Outcome::kDone;
    if (status_.code() != FERRULE_OK) return send_error(wire, answer_);
    if (answer_bytes_ == 0) return wire.send(answer_, {});
    return wire.send(outbox_.header() = answer_, {outbox_.payload(), answer_bytes_});
  }

  Outcome answer_hello(const Wire& wire) {
    if (!token_.empty() && !is_same_token(inbox_.payload(), token_)) {
      status_.fail(FERRULE_INVALID_ARGUMENT, +"the token is wrong or missing: give the worker's with --token, "
                                              "token= or FERRULE_TOKEN");
      send_error(wire, answer_);
      return Outcome::kGarbage;
    }
    end_session();
    answer_.session = session_ = next_number();
    return wire.send(answer_, bytes_of_value(limits_));
  }

  void watch(uint32_t patience_ms) const {
    if (options_.watch != nullptr) options_.watch(options_.watch_context, patience_ms);
  }

  uint32_t next_number() { return ++last_number_ != 0 ? last_number_ : ++last_number_; }

  bool take_number(ByteSpan& rest, uint64_t& number) {
    if (rest.size() < sizeof(number)) return malformed();
    std::memcpy(&number, rest.data(), sizeof(number));
    rest = rest.subspan(sizeof(number));
    return true;
  }

  bool perform(ReceivedProgram* received) {
    if (received != nullptr) return load(*received) && make_instance(*received);
    ByteSpan rest = inbox_.payload();
    uint64_t number = 0;
    if (request_.kind == Kind::kCreate) return take_number(rest, number) && make_instance_if_known(number);

    HostedInstance** place = &instances_;
    while (*place != nullptr && (*place)->number != request_.instance) place = &(*place)->next;
    if (*place == nullptr) return status_.fail(FERRULE_BACKEND_FAULT, +"there is no such instance");
    ferrule_instance* const instance = (*place)->instance;
    ferrule_tensor value{};
    switch (request_.kind) {
      case Kind::kRun:
        return run(**place, rest);
      case Kind::kGetState:
        return take_number(rest, number) &&
               passed(ferrule_instance_get_state(instance, index_of(number), &value, &reported_)) &&
               put({&value, 1});
      case Kind::kSetState:
        return take_number(rest, number) && ((decode_tensor(rest, value) && rest.empty()) || malformed()) &&
               passed(ferrule_instance_set_state(instance, index_of(number), &value, &reported_));
      case Kind::kReset:
        return passed(ferrule_instance_reset(instance, &reported_));
      case Kind::kDestroy:
        return remove(place), true;
      default:
        return malformed();
    }
  }

  static size_t index_of(uint64_t number) {
    return static_cast<size_t>(std::min<uint64_t>(number, SIZE_MAX));
  }

  bool load(ReceivedProgram& received) {
    ferrule_load_options options;
    if (!read_options(options_.load, options, status_)) return false;
    options.struct_size = sizeof(options);
    options.weight_check = FERRULE_CHECK_ALL_WEIGHTS;
    return passed(ferrule_program_load_memory(received.message.payload(), received.message.capacity(),
                                              &options, &received.program, &reported_));
  }

  /// Otherwise the answer names no instance, and the client sends the program.
  bool make_instance_if_known(uint64_t identity) {
    for (const HostedInstance* each = instances_; each != nullptr; each = each->next) {
      if (each->received->program->file().identity == identity) return make_instance(*each->received);
    }
    return true;
  }

  bool make_instance(ReceivedProgram& received) {
    ferrule_instance_options options;
    if (!read_options(options_.instance, options, status_)) return false;
    options.struct_size = sizeof(options);
    options.keep_denormals |= request_.code & kKeepDenormals;
    // The next worker's silence should be reported before this one's client gives up.
    options.timeout_ms = or_default(options.timeout_ms, request_.patience_ms - request_.patience_ms / 8);
    HostedInstance* const hosted = create<HostedInstance>(allocator_, status_);
    if (hosted == nullptr) return false;
    const ferrule_program* const program = received.program;
    if (!passed(ferrule_instance_create(program, &options, &hosted->instance, &reported_)) ||
        !hosted->inputs.allocate(
            allocator_, ferrule_program_port_count(program, options.method, FERRULE_INPUT), status_) ||
        !hosted->outputs.allocate(
            allocator_, ferrule_program_port_count(program, options.method, FERRULE_OUTPUT), status_))
      return dispose(hosted), false;
    hosted->received = &received;
    ++received.instances;
    answer_.instance = hosted->number = next_number();
    hosted->next = std::exchange(instances_, hosted);
    return true;
  }

  bool run(HostedInstance& hosted, ByteSpan rest) {
    for (ferrule_tensor& input : hosted.inputs) {
      if (!decode_tensor(rest, input)) return malformed();
    }
    if (!rest.empty()) return malformed();
    if (!passed(ferrule_instance_run(hosted.instance, hosted.inputs.data(), hosted.inputs.size(), nullptr, 0,
                                     &reported_)))
      return false;
    for (size_t i = 0; i < hosted.outputs.size(); ++i) {
      if (!passed(ferrule_instance_output(hosted.instance, i, &hosted.outputs[i], &reported_))) return false;
    }
    return put(hosted.outputs);
  }

  /// A failure here is no FERRULE_INVALID_ARGUMENT, since the state may have moved on.
  bool put(std::span<const ferrule_tensor> tensors) {
    uint64_t bytes = 0;
    for (const ferrule_tensor& tensor : tensors) bytes += encoded_bytes(tensor);
    if (bytes > limits_.message_bytes) {
      return status_.fail(FERRULE_OUT_OF_MEMORY, "the answer takes ", bytes,
                          " bytes, which is more than the worker's --max-message");
    }
    if (!outbox_.reserve(allocator_, bytes, 0, status_)) return false;
    std::byte* end = outbox_.payload();
    for (const ferrule_tensor& tensor : tensors) end = encode_tensor(tensor, end);
    answer_bytes_ = static_cast<size_t>(bytes);
    return true;
  }

  template <class T>
  void dispose(T* object) {
    object->~T();
    allocator_.release(allocator_.context, object, sizeof(T));
  }

  void remove(HostedInstance** place) {
    ReceivedProgram* const received = (*place)->received;
    dispose(std::exchange(*place, (*place)->next));
    if (--received->instances == 0) dispose(received);
  }

  void end_session() {
    while (instances_ != nullptr) remove(&instances_);
    outbox_ = {};
    session_ = 0;
  }

  Allocator allocator_;
  const ferrule_transport& transport_;
  const ferrule_worker_options& options_;
  const std::string_view token_;
  const Limits limits_;
  Status& status_;
  uint32_t last_number_;
  uint32_t session_ = 0;
  HostedInstance* instances_ = nullptr;

  Inbox inbox_;
  Header request_;
  /// On a line, a stranger's fault does not end the session of a client that gave the token.
  bool is_own_session_ = false;
  MessageBuffer outbox_;
  Header answer_;
  size_t answer_bytes_ = 0;
  /// Here and not on the stack, which may be small.
  ferrule_status reported_;
};

}  // namespace
}  // namespace ferrule::remote

ferrule_code ferrule_worker_serve(const ferrule_transport* transport, const ferrule_worker_options* options,
                                  ferrule_status* status) {
  using namespace ferrule;
  const auto body = [&](Status& s) {
    ferrule_worker_options read;
    ferrule_load_options load;
    if (!read_options(options, read, s) || !read_options(read.load, load, s)) return false;
    const Allocator& allocator = load.allocator != nullptr ? *load.allocator : platform::default_allocator();
    if (transport->send == nullptr || transport->receive == nullptr || allocator.allocate == nullptr ||
        allocator.release == nullptr)
      return s.fail(FERRULE_INVALID_ARGUMENT, +"the transport or the allocator lacks a function");
    const Owned<remote::Worker> worker(create<remote::Worker>(allocator, s, *transport, read, s));
    return worker != nullptr && worker->serve();
  };
  return guarded(status, body, transport);
}
