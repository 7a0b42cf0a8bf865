#include "serve/reply.h"

#include <algorithm>
#include <new>

#include "ferrule/runtime.hpp"
#include "serve/datatypes.h"
#include "serve/json_elements.h"
#include "tools/json.h"

namespace ferrule::serve {
namespace {

void write_string(std::string& json, std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; })) {
    json.append(1, '"').append(text).push_back('"');
  } else {
    json.append(tools::json_text(text, -1)).pop_back();
  }
}

int status_of(ferrule_code code) {
  switch (code) {
    case FERRULE_INVALID_ARGUMENT:
    case FERRULE_UNSUPPORTED:
    case FERRULE_PAST_LIMIT:
      return 400;
    case FERRULE_BUSY:
    case FERRULE_CANCELLED:
      return 503;
    default:
      return 500;
  }
}

std::string_view raw_bytes(const ferrule_tensor& tensor) {
  return {static_cast<const char*>(tensor.data), element_count(tensor) * ferrule_dtype_size(tensor.dtype)};
}

void write_output(std::string& json, const ReplyOutput& output) {
  json += R"({"name":)";
  write_string(json, output.name);
  json.append(R"(,"datatype":")").append(datatype_name(output.tensor.dtype)).append(R"(","shape":)");
  const auto rank = static_cast<int64_t>(output.tensor.rank);
  write_elements(json, view(output.tensor.shape, std::span(&rank, 1)));
  if (output.is_binary) {
    json += R"(,"parameters":{"binary_data_size":)" + std::to_string(raw_bytes(output.tensor).size()) + '}';
  } else {
    json += R"(,"data":)";
    write_elements(json, output.tensor);
  }
  json += '}';
}

}  // namespace

Reply error_reply(int status, std::string_view message) {
  Reply reply{R"({"error":)", status};
  write_string(reply.body, message);
  reply.body += '}';
  return reply;
}

Reply current_error_reply() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return error_reply(refusal.status(), refusal.what());
  } catch (const Error& error) {
    return error_reply(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return error_reply(500, "not enough memory");
  } catch (const std::exception& error) {
    return error_reply(500, error.what());
  }
}

Reply infer_reply(std::string_view model, const std::optional<std::string>& id,
                  std::span<const ReplyOutput> outputs) {
  Reply reply;
  std::string& body = reply.body;
  body = R"({"model_name":)";
  write_string(body, model);
  body += R"(,"model_version":"1")";
  if (id) {
    body += R"(,"id":)";
    write_string(body, *id);
  }
  body += R"(,"outputs":[)";
  for (const ReplyOutput& output : outputs) {
    if (&output != outputs.data()) body += ',';
    write_output(body, output);
  }
  body += "]}";
  if (std::ranges::none_of(outputs, &ReplyOutput::is_binary)) return reply;
  reply.json_bytes = body.size();
  reply.content_type = "application/octet-stream";
  for (const ReplyOutput& output : outputs) {
    if (output.is_binary) body += raw_bytes(output.tensor);
  }
  return reply;
}

}  // namespace ferrule::serve
