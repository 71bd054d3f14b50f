// A gtest program whose tests sleep. $WORKLOAD names a file: the seconds of set-up in each
// process, then a name and seconds for each test. A test of the suite Flood prints 1 GB, and one
// with negative seconds crashes.
#include <gtest/gtest.h>

#include <chrono>
#include <fstream>
#include <thread>

static void sleep_for(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

struct Device : testing::Environment {
  explicit Device(double seconds) : seconds(seconds) {}
  void SetUp() override { sleep_for(seconds); }
  double seconds;
};

struct Sleeper : testing::Test {
  explicit Sleeper(double seconds) : seconds(seconds) {}
  void TestBody() override { seconds < 0 ? std::abort() : sleep_for(seconds); }
  double seconds;
};

struct Flood : testing::Test {
  void TestBody() override {
    const std::string line = std::string(99, 'x') + "\n";
    for (int left = 10'000'000; left; --left) std::fputs(line.c_str(), stdout);
  }
};

int main(int argc, char** argv) {
  std::ifstream workload(std::getenv("WORKLOAD"));
  double seconds;
  workload >> seconds;
  testing::AddGlobalTestEnvironment(new Device(seconds));
  for (std::string name; workload >> name >> seconds;) {
    const std::string suite = name.substr(0, name.find('.')), test = name.substr(suite.size() + 1);
    testing::RegisterTest(suite.c_str(), test.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> testing::Test* {
                            if (suite == "Flood") return new Flood;
                            return new Sleeper(seconds);
                          });
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
