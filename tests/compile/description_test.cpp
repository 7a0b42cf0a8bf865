#include "ferrule/description.hpp"

#include <unistd.h>

#include <fstream>

#include "support/graphs.h"

namespace ferrule::test {
namespace {

class Description : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  CompileOptions read(std::string_view text) {
    std::ofstream(path_) << text;
    return read_description(path_);
  }

  std::filesystem::path path_ = ::testing::TempDir() + "description-" + std::to_string(getpid()) + ".json";
};

TEST_F(Description, GivesItsOptionsAndDefaultsForTheRest) {
  const CompileOptions options = read(R"({"shapes": {"x": [1, 2, "block"]}, "dims": {"block": [0, 512]},
      "state": {"h_out": "h_in"}, "stream": {"x": -1}, "sample_rate": 48000})");
  EXPECT_THAT(options.shapes.at("x"), ::testing::ElementsAre(Extent(1), Extent(2), Extent("block")));
  EXPECT_EQ(options.dims.at("block").min, 0);
  EXPECT_EQ(options.dims.at("block").max, 512);
  EXPECT_THAT(options.state, ::testing::ElementsAre(::testing::Pair("h_out", "h_in")));
  EXPECT_THAT(options.stream, ::testing::ElementsAre(::testing::Pair("x", -1)));
  EXPECT_EQ(options.sample_rate, 48000U);
  EXPECT_EQ(options.optimize, CompileOptions().optimize);
}

TEST_F(Description, AnErrorNamesTheFileAndTheKey) {
  using ::testing::HasSubstr;
  const std::string name = path_.filename().string();
  EXPECT_THAT(error_of([&] { read_description(path_); }), HasSubstr(name));
  EXPECT_THAT(error_of([&] { read(R"({"steam": {}})"); }),
              ::testing::AllOf(HasSubstr(name), HasSubstr(R"("steam": did you mean "stream")")));
}

}  // namespace
}  // namespace ferrule::test
