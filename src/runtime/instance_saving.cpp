// Saving an instance's state to bytes, and restoring it. format/saved_state.h has the format.
#include <algorithm>
#include <cstring>

#include "base/strided_copy.h"
#include "format/header.h"
#include "format/saved_state.h"
#include "runtime/instance.h"

namespace ferrule {
namespace {

int64_t record_bytes(const fb::Port& port, int64_t value_bytes) {
  return saturating_add(static_cast<int64_t>(sizeof(int64_t) * (1 + port.shape()->size())), value_bytes);
}

bool take_bytes(std::span<const std::byte>& rest, void* to, size_t bytes) {
  if (rest.size() < bytes) return false;
  std::copy_n(rest.data(), bytes, static_cast<std::byte*>(to));
  rest = rest.subspan(bytes);
  return true;
}

std::byte* put_bytes(std::byte* to, const void* from, size_t bytes) {
  return std::copy_n(static_cast<const std::byte*>(from), bytes, to);
}

bool damaged_state(Status& status) { return status.fail(FERRULE_INVALID_FILE, "the saved state is damaged"); }

bool check_saved_header(std::span<const std::byte> saved, uint64_t program, uint64_t method, Status& status) {
  SavedStateHeader header;
  std::span<const std::byte> rest = saved;
  if (!take_bytes(rest, &header, sizeof(header)) || header.magic != kStateMagic)
    return status.fail(FERRULE_INVALID_FILE, "these bytes are not a saved state");
  if (header.version > kStateVersion) {
    return status.fail(FERRULE_UNSUPPORTED, "the saved state has format ", header.version,
                       ", which is newer than this runtime (format ", kStateVersion, "): upgrade Ferrule");
  }
  if (header.bytes != saved.size()) {
    return status.fail(FERRULE_INVALID_FILE, "the saved state is cut off or damaged: it has ", saved.size(),
                       " bytes, and should have ", header.bytes);
  }
  if (header.version == 0 || header.reserved != 0 ||
      header.checksum != checksum(saved.subspan(kStateChecksummedFrom)))
    return damaged_state(status);
  if (header.program != program) {
    return status.fail(FERRULE_INVALID_ARGUMENT,
                       "the state was saved from another program: restore it with the same .fer file");
  }
  return header.method == method ||
         status.fail(FERRULE_INVALID_ARGUMENT, "the state was saved from method ", header.method,
                     " of the program, but this is method ", method);
}

}  // namespace

int64_t InstanceCore::most_bytes_of(const State& state) const {
  int64_t bytes = static_cast<int64_t>(size_of(DType{state.stored->current()->dtype()}));
  for (uint32_t axis = 0; axis < state.stored->current()->shape()->size(); ++axis) {
    // The last call may have left a value that the next would refuse.
    const int64_t extent = std::max(sizes_.formula(state.stored->current()->shape()->Get(axis)).max(),
                                    sizes_.formula(state.stored->next()->shape()->Get(axis)).max());
    bytes = saturating_mul(bytes, std::max<int64_t>(extent, 0));
  }
  return bytes;
}

size_t InstanceCore::max_saved_bytes() const {
  int64_t total = sizeof(SavedStateHeader);
  for (const State& state : states_)
    total = saturating_add(total, record_bytes(*state.stored->current(), most_bytes_of(state)));
  return total <= kMaxElements && static_cast<uint64_t>(total) <= SIZE_MAX ? static_cast<size_t>(total) : 0;
}

bool InstanceCore::view_state(State& state, ferrule_tensor& value, int64_t* strides, Status& status) {
  if (state.slot == nullptr) {
    return holder_of(state).get_state(static_cast<size_t>(state.stored->slot()), value, status) &&
           check_state(state, value, status);
  }
  value = state.slot->view(strides);
  state.next.bytes = state.slot->bytes();
  return true;
}

bool InstanceCore::save_state(std::span<std::byte> room, size_t& bytes, Status& status) {
  Hold hold;
  if (!take(hold, false, status)) return false;
  bytes = sizeof(SavedStateHeader);
  for (State& state : states_) {
    const uint64_t has_value = state.is_reset() ? 0 : 1;
    int64_t strides[kMaxRank];
    ferrule_tensor value{};
    if (!refuse_if_lost(state, status) || (has_value != 0 && !view_state(state, value, strides, status)))
      return false;
    const size_t start = bytes;
    bytes += has_value != 0 ? static_cast<size_t>(record_bytes(*state.stored->current(), state.next.bytes))
                            : sizeof(has_value);
    if (bytes > room.size()) continue;
    std::byte* end = put_bytes(room.data() + start, &has_value, sizeof(has_value));
    if (has_value == 0) continue;
    end = put_bytes(end, value.shape, value.rank * sizeof(int64_t));
    copy_to_row_major(value.data, {value.shape, value.rank}, value.byte_strides,
                      ferrule_dtype_size(value.dtype), end);
  }
  if (room.data() == nullptr) return true;
  if (room.size() < bytes)
    return status.fail(FERRULE_INVALID_ARGUMENT, "the state takes ", bytes, " bytes, but there is room for ",
                       room.size());
  SavedStateHeader header{.bytes = bytes, .program = program_->file().identity, .method = method_index_};
  put_bytes(room.data(), &header, sizeof(header));
  header.checksum = checksum(room.first(bytes).subspan(kStateChecksummedFrom));
  put_bytes(room.data(), &header, sizeof(header));
  return true;
}

bool InstanceCore::read_record(State& state, std::span<const std::byte>& rest, Status& status) {
  const fb::Port& port = *state.stored->current();
  uint64_t has_value = 0;
  state.next.data = nullptr;
  if (!take_bytes(rest, &has_value, sizeof(has_value)) || has_value > 1) return damaged_state(status);
  if (has_value == 0) return true;

  int64_t shape[kMaxRank];
  if (!take_bytes(rest, shape, port.shape()->size() * sizeof(int64_t))) return damaged_state(status);
  if (!check_state(state,
                   {nullptr, static_cast<ferrule_dtype>(port.dtype()), port.shape()->size(), shape, nullptr},
                   status))
    return false;
  if (rest.size() < static_cast<uint64_t>(state.next.bytes)) return damaged_state(status);
  state.next.data = rest.data();
  rest = rest.subspan(static_cast<size_t>(state.next.bytes));
  return state.slot == nullptr || state.slot->reserve({state.next.bytes, 0}, status);
}

bool InstanceCore::restore_state(std::span<const std::byte> saved, Status& status) {
  Hold hold;
  if (!take(hold, false, status) ||
      !check_saved_header(saved, program_->file().identity, method_index_, status))
    return false;
  std::span<const std::byte> rest = saved.subspan(sizeof(SavedStateHeader));
  for (State& state : states_) {
    if (!read_record(state, rest, status)) return false;
  }
  if (!rest.empty()) return damaged_state(status);

  // From here only a delegate can fail, and then the mixture of old and new must not pass as good.
  if (!reset_delegates(status)) return false;
  for (State& state : states_) state.is_lost = state.slot == nullptr && state.next.data != nullptr;
  for (State& state : states_) {
    const fb::Port& port = *state.stored->current();
    if (state.next.data == nullptr) {
      if (state.slot != nullptr) state.slot->reset();
    } else if (!write_state(state,
                            {state.next.data, static_cast<ferrule_dtype>(port.dtype()), port.shape()->size(),
                             state.next.shape, nullptr},
                            status)) {
      return false;
    }
  }
  return true;
}

}  // namespace ferrule
