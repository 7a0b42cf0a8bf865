// The run half of the backend `remote`.
#include <algorithm>
#include <cstring>

#include "backends/remote/run/link.h"
#include "format/file.h"
#include "runtime/backend.h"

namespace ferrule::remote {
namespace {

constexpr uint32_t kDefaultTimeoutMs = 60'000;

/// The program that the worker gets.
struct Part {
  ByteSpan bytes;
  uint64_t identity = 0;
  const fb::Method* method = nullptr;
};

class Client final : public DelegateInstance {
 public:
  Client(const Allocator& allocator, const Part& part) : allocator_(allocator), part_(part) {}
  const Allocator& allocator() const { return allocator_; }

  bool init(const ferrule_instance_options& options, Status& status) {
    caller_.timeout_ms = options.timeout_ms != 0 ? options.timeout_ms : kDefaultTimeoutMs;
    caller_.should_stop = options.should_stop;
    caller_.stop_context = options.stop_context;
    flags_ = options.keep_denormals != 0 ? kKeepDenormals : 0;
    if (!caller_.inbox.init(allocator_, status) ||
        !outputs_.allocate(allocator_, part_.method->outputs()->size(), status) ||
        !is_lost_.allocate(allocator_, part_.method->states()->size(), status))
      return false;
    link_ = Link::join(options, allocator_, status);
    if (link_ == nullptr) return false;
    return with_second_try([&] { return attach(status); }, status);
  }

  void release() override {
    if (link_ != nullptr) {
      say_farewell();
      link_->leave();
    }
    destroy(this);
  }

  /// The worker works out the shapes in the call itself, which spares a round trip.
  bool prepare(std::span<const ferrule_tensor> /*inputs*/, std::span<ferrule_tensor> outputs,
               Status& status) override {
    answer_bytes_ = 0;
    if (!outputs.empty() && outputs.size() != outputs_.size()) return mismatched(status);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs_[i].dtype = outputs[i].dtype;
      outputs_[i].rank = outputs[i].rank;
      std::copy_n(outputs[i].shape, outputs[i].rank, outputs_[i].shape);
      answer_bytes_ += encoded_bytes(outputs[i]);
    }
    return true;
  }

  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override {
    const Turn turn(link_->lock);
    for (size_t slot = 0; slot < is_lost_.size(); ++slot) {
      if (!has_state(slot, status)) return false;
    }
    if (!request(Kind::kRun, {}, inputs, answer_bytes_, status)) return false;
    ByteSpan rest = caller_.inbox.payload();
    for (uint32_t i = 0; i < outputs_.size(); ++i) {
      Output& output = outputs_[i];
      if (!decode_tensor(rest, output.received) ||
          !(outputs.empty() ? fits(output.received, *part_.method->outputs()->Get(i))
                            : output.is_as_planned()))
        return link_->fail_as_garbage(status);
    }
    if (!rest.empty()) return link_->fail_as_garbage(status);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].bytes > 0) std::memcpy(outputs[i].data, outputs_[i].received.data, outputs[i].bytes);
    }
    return true;
  }

  bool kept_output(size_t index, ferrule_tensor& output, Status& status) override {
    if (index >= outputs_.size() || outputs_[index].received.data == nullptr) return mismatched(status);
    output = outputs_[index].received;
    return true;
  }

  bool get_state(size_t slot, ferrule_tensor& value, Status& status) override {
    if (slot >= is_lost_.size()) return mismatched(status);
    const Turn turn(link_->lock);
    const uint64_t index = slot;
    if (!has_state(slot, status) || !request(Kind::kGetState, bytes_of_value(index), {}, 0, status))
      return false;
    ByteSpan rest = caller_.inbox.payload();
    const fb::State& state = *part_.method->states()->Get(static_cast<uint32_t>(slot));
    return (decode_tensor(rest, value) && rest.empty() &&
            (fits(value, *state.current()) || fits(value, *state.next()))) ||
           link_->fail_as_garbage(status);
  }

  bool set_state(size_t slot, const ferrule_tensor& value, Status& status) override {
    if (slot >= is_lost_.size()) return mismatched(status);
    const uint64_t index = slot;
    if (!overwrite(Kind::kSetState, bytes_of_value(index), {&value, 1}, status)) return false;
    is_lost_[slot] = false;
    return true;
  }

  bool reset(Status& status) override {
    if (is_lost_.size() > 0 && !overwrite(Kind::kReset, {}, {}, status)) return false;
    std::fill(is_lost_.begin(), is_lost_.end(), false);
    return true;
  }

 private:
  struct Output {
    bool is_as_planned() const {
      return received.dtype == dtype && received.rank == rank &&
             std::equal(shape, shape + rank, received.shape);
    }

    ferrule_dtype dtype;
    size_t rank;
    int64_t shape[kMaxRank];
    /// In the inbox.
    ferrule_tensor received;
  };

  static bool mismatched(Status& status) {
    return damaged(status, "a worker's part does not fit its delegate");
  }

  bool fits(const ferrule_tensor& tensor, const fb::Port& port) const {
    if (tensor.dtype != static_cast<ferrule_dtype>(port.dtype()) || tensor.rank != port.shape()->size())
      return false;
    for (uint32_t axis = 0; axis < tensor.rank; ++axis) {
      const fb::Size& size = *at(part_.method->sizes(), port.shape()->Get(axis));
      if (size.op() == fb::SizeOp::Constant && tensor.shape[axis] != size.min()) return false;
    }
    return true;
  }

  /// Another user of the link may have met a fault, and even have connected again since.
  bool is_attached() {
    if (instance_ != 0 && epoch_ != link_->epoch()) {
      instance_ = 0;
      std::fill(is_lost_.begin(), is_lost_.end(), true);
    }
    return instance_ != 0;
  }

  bool has_state(size_t slot, Status& status) {
    is_attached();
    return !is_lost_[slot] || link_->fail(FERRULE_BACKEND_FAULT,
                                          " lost the state with the connection: reset it or set it", status);
  }

  bool is_within(uint64_t limit, uint64_t bytes, const char* flag, Status& status) const {
    if (bytes <= limit) return true;
    link_->fail(FERRULE_INVALID_ARGUMENT, " takes at most ", status);
    return status.add(limit, " bytes, and this needs ", bytes, ": raise its --max-", flag);
  }

  /// Makes the instance on the worker, unless it is there.
  bool attach(Status& status) {
    if (is_attached()) return true;
    Header header{.kind = Kind::kCreate, .code = flags_};
    if (!link_->connect(caller_, status) ||
        !is_within(link_->limits().program_bytes, part_.bytes.size(), "program", status) ||
        !link_->exchange(caller_, header, bytes_of_value(part_.identity), kMaxErrorBytes, status))
      return false;
    header.kind = Kind::kLoad;
    if (caller_.inbox.header().instance == 0 &&
        !link_->exchange(caller_, header, part_.bytes, kMaxErrorBytes, status))
      return false;
    instance_ = caller_.inbox.header().instance;
    epoch_ = link_->epoch();
    return instance_ != 0 || link_->fail_as_garbage(status);
  }

  bool request(Kind kind, ByteSpan prefix, std::span<const ferrule_tensor> tensors, uint64_t answer_bytes,
               Status& status) {
    for (Output& output : outputs_) output.received.data = nullptr;
    uint64_t bytes = prefix.size();
    for (const ferrule_tensor& tensor : tensors) bytes += encoded_bytes(tensor);
    if (!attach(status) ||
        !is_within(link_->limits().message_bytes, std::max(bytes, kind == Kind::kRun ? answer_bytes : 0),
                   "message", status) ||
        !outbox_.reserve(allocator_, bytes, 0, status))
      return false;
    std::byte* end = std::copy(prefix.begin(), prefix.end(), outbox_.payload());
    for (const ferrule_tensor& tensor : tensors) end = encode_tensor(tensor, end);
    outbox_.header() = {.kind = kind, .instance = instance_};
    return link_->exchange(caller_, outbox_.header(), {outbox_.payload(), end}, answer_bytes, status);
  }

  /// For what does not depend on the old state, and so can go to a worker that has been restarted meanwhile.
  template <class Attempt>
  bool with_second_try(Attempt attempt, Status& status) {
    const Turn turn(link_->lock);
    for (bool has_old_session = link_->epoch() != 0; !attempt(); has_old_session = false) {
      if (!has_old_session || !link_->was_hung_up()) return false;
      forget_error(status);
    }
    return true;
  }

  bool overwrite(Kind kind, ByteSpan prefix, std::span<const ferrule_tensor> tensors, Status& status) {
    return with_second_try([&] { return request(kind, prefix, tensors, kMaxErrorBytes, status); }, status);
  }

  void say_farewell() {
    const Turn turn(link_->lock);
    Header header{.kind = Kind::kDestroy, .instance = instance_};
    if (is_attached()) link_->tell(header);
  }

  Allocator allocator_;
  const Part& part_;
  Link* link_ = nullptr;
  Caller caller_;
  uint16_t flags_ = 0;
  MessageBuffer outbox_;
  Array<Output> outputs_;
  /// 0 if only running tells.
  uint64_t answer_bytes_ = 0;
  /// For each state: whether it went with a session, and has not been set since.
  Array<bool> is_lost_;
  /// The worker's number for it, in that session of the link's.
  uint32_t instance_ = 0;
  uint32_t epoch_ = 0;
};

class RemoteProgram final : public DelegateProgram {
 public:
  RemoteProgram(const Allocator& allocator, const Part& part) : allocator_(allocator), part_(part) {}
  const Allocator& allocator() const { return allocator_; }

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& options,
                                                             Status& status) const override {
    std::unique_ptr<Client, Release> client(create<Client>(allocator_, status, part_));
    if (client == nullptr || !client->init(options, status)) return nullptr;
    return client;
  }

  void release() override { destroy(this); }

 private:
  Allocator allocator_;
  Part part_;
};

class RemoteBackend final : public ferrule_backend {
 public:
  const char* name() const override { return "remote"; }

  std::unique_ptr<DelegateProgram, Release> load(ByteSpan blob, const Allocator& allocator,
                                                 Status& status) const override {
    // The worker checks the weights.
    File file;
    if (!open_file(blob, FERRULE_CHECK_NO_WEIGHTS, file, status)) return nullptr;
    if (file.metadata->methods()->size() != 1)
      return damaged(status, "a worker's part needs one method"), nullptr;
    const Part part{blob, file.identity, file.metadata->methods()->Get(0)};
    return {create<RemoteProgram>(allocator, status, part), {}};
  }
};

constexpr RemoteBackend kRemoteBackend;

}  // namespace
}  // namespace ferrule::remote

const ferrule_backend* ferrule_remote_backend() { return &ferrule::remote::kRemoteBackend; }
