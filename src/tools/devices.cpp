#include "tools/devices.h"

#include <vector>

#include "ferrule/backends.h"
#include "tools/json.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

struct Hardware {
  Hardware() {
    for (size_t i = 0; ferrule_available_isa(i) != nullptr; ++i) isas.emplace_back(ferrule_available_isa(i));
    ferrule_status status{};
    size_t count = 0;
    if (ferrule_vulkan_devices(nullptr, 0, &count, &status) != FERRULE_OK) vulkan_error = status.message;
    devices.resize(count);
    if (count > 0) ferrule_vulkan_devices(devices.data(), devices.size(), &count, nullptr);
  }

  std::vector<std::string> isas;
  std::vector<ferrule_device> devices;
  std::string vulkan_error;
};

}  // namespace

std::string devices_json() {
  const Hardware hardware;
  Json devices = Json::array();
  for (const ferrule_device& device : hardware.devices) {
    devices.push_back({{"number", devices.size()},
                       {"name", device.name},
                       {"kind", device.kind},
                       {"memory_bytes", device.memory_bytes},
                       {"default", device.is_default != 0},
                       {"shortcoming", device.shortcoming != nullptr ? Json(device.shortcoming) : Json()}});
  }
  return json_text({{"cpu", {{"isas", hardware.isas}}},
                    {"vulkan", devices},
                    {"vulkan_error", hardware.vulkan_error.empty() ? Json() : Json(hardware.vulkan_error)}},
                   2);
}

std::string devices_text() {
  const Hardware hardware;
  std::vector<std::vector<std::string>> rows;
  for (const ferrule_device& device : hardware.devices) {
    const std::string note = device.shortcoming != nullptr
                                 ? std::string("cannot serve: ") + device.shortcoming
                             : device.is_default != 0 ? "default"
                                                      : "";
    rows.push_back({std::to_string(rows.size()), device.name, device.kind,
                    quantity_text(static_cast<double>(device.memory_bytes), "B"), note});
  }
  return "cpu: " + joined(hardware.isas, ", ") + "\nvulkan:" +
         (rows.empty() ? " " + hardware.vulkan_error + "\n" : "\n" + table_text(rows, "><<><", "  "));
}

}  // namespace ferrule::tools
