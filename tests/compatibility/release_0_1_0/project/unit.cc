// The suite of the stored `test` runs. $BROKEN and $STUCK made it fail, and $PACED take its time.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

TEST(Ring, Adds) {}
TEST(Ring, Gathers) {}
TEST(Ring, Wraps) { EXPECT_FALSE(getenv("BROKEN")); }
TEST(Ring, Crashes) {
  if (getenv("BROKEN")) abort();
}
TEST(Ring, Wobbles) { EXPECT_NE(std::remove("fail-once"), 0); }
TEST(Ring, Skips) { GTEST_SKIP() << "no device"; }
TEST(Ring, Waits) {
  while (getenv("STUCK")) pause();
}

struct Paced : testing::TestWithParam<int> {};
TEST_P(Paced, Sleeps) { usleep(!getenv("PACED") ? 0 : GetParam() == 5 ? 3000000 : 100000); }
INSTANTIATE_TEST_SUITE_P(Many, Paced, testing::Range(0, 12));

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  return RUN_ALL_TESTS();
}
